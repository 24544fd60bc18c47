#include "bindings/binding.hpp"

PYBIND11_MODULE(PETKIN_MODULE, module) {
  for (const auto bind : petkin::bindings::Subject::all()) bind(module);
}
