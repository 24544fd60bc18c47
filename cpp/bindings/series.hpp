// Views a numpy image of any layout as a Series, without copying it.
#pragma once

#include "bindings/binding.hpp"
#include "petkin/registration/series.hpp"

namespace petkin::bindings {

/// A result with x fastest, as the core writes it and as NIfTI stores it.
using Volumes = py::array_t<float, py::array::f_style>;

inline Series series(const py::array& array) {
  if (array.ndim() != 4) throw std::invalid_argument("a series has four axes");
  Series result{};
  const auto is = [&]<class T>(T) {
    if (!py::isinstance<py::array_t<T>>(array)) return false;
    result.data = static_cast<const T*>(array.data());
    return true;
  };
  if (!(is(float{}) || is(double{}) || is(std::int16_t{}) || is(std::uint16_t{}) ||
        is(std::uint8_t{}))) {
    throw std::invalid_argument("the core does not read this type of number");
  }
  for (int axis = 0; axis < 4; ++axis) {
    result.shape[axis] = array.shape(axis);
    result.strides[axis] = array.strides(axis) / array.itemsize();
  }
  return result;
}

}  // namespace petkin::bindings
