// What every binding shares. A binding views its arrays, releases the GIL and makes one call.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>
#include <vector>

#include "petkin/support/execution.hpp"

namespace petkin::bindings {

namespace py = pybind11;
using py::literals::operator""_a;

/// A C-ordered array. Anything else is converted, which copies: not for images.
template <class T>
using Dense = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> view(const Dense<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::vector<T> to_vector(const Dense<T>& array) {
  return {array.data(), array.data() + array.size()};
}

/// Lets Ctrl-C, or an exception in `progress`, stop the call. `progress` must outlive the result.
inline Execution execution(int threads, py::handle progress) {
  return {threads, [progress](double fraction) {
            const py::gil_scoped_acquire gil;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            if (!progress.is_none()) progress(fraction);
          }};
}

/// Each binding file defines one of these, and the module takes in its functions. Classes are not
/// bound: they would clash between the builds of the core.
struct Subject {
  using Bind = void (*)(py::module_&);
  explicit Subject(Bind bind) { all().push_back(bind); }

  static std::vector<Bind>& all() {
    static std::vector<Bind> subjects;
    return subjects;
  }
};

}  // namespace petkin::bindings
