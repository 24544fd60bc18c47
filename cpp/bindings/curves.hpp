// Views of petkin.curves.Curves and of the rows that results are written to.
#pragma once

#include <stdexcept>

#include "bindings/binding.hpp"
#include "petkin/support/curves.hpp"
#include "petkin/support/require.hpp"

namespace petkin::bindings {

inline Precision precision(const py::array& data) {
  if (py::isinstance<py::array_t<float>>(data)) return Precision::kFloat32;
  require(py::isinstance<py::array_t<double>>(data), "wrong dtype");
  return Precision::kFloat64;
}

inline Curves view_curves(py::handle curves) {
  const auto data = curves.attr("data").cast<py::array>();
  Curves view{
      .data = data.data(),
      .precision = precision(data),
      .count = static_cast<Index>(py::len(curves)),
      .frames = data.shape(data.ndim() - 1),
      .curve_stride = curves.attr("stride").cast<Index>(),
      .frame_stride = data.strides(data.ndim() - 1),
  };
  if (const py::object positions = curves.attr("positions"); !positions.is_none()) {
    view.positions = static_cast<const Index*>(positions.cast<py::array>().data());
  }
  return view;
}

/// `array` is None, or has `rows` rows of `count` adjacent values. It is never converted.
template <class T>
Rows<T> view_rows(py::handle array, Index rows, Index count) {
  using Element = std::remove_const_t<T>;
  if (array.is_none()) return {};
  if (!py::isinstance<py::array_t<Element>>(array)) throw std::invalid_argument("wrong dtype");
  auto values = py::reinterpret_borrow<py::array>(array);
  const Index last = values.ndim() - 1;
  if (last < 0 || last > 1 || values.shape(last) != count || values.size() != rows * count ||
      (count > 1 && rows > 0 && values.strides(last) != sizeof(T))) {
    throw std::invalid_argument("wrong shape or layout");
  }
  const Index stride = values.strides(0) / static_cast<Index>(sizeof(T));
  if constexpr (std::is_const_v<T>) {
    return {static_cast<T*>(values.data()), stride};
  } else {
    return {static_cast<T*>(values.mutable_data()), stride};
  }
}

}  // namespace petkin::bindings
