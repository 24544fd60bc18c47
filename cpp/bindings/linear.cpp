#include "bindings/curves.hpp"
#include "petkin/linear/pursuit.hpp"

namespace petkin::bindings {
namespace {

using Values = Dense<double>;

Dense<float> pursue(py::handle listed, const Values& basis, const Values& weights, double mu,
                    bool non_negative, bool leave_out, int threads) {
  const Curves curves = view_curves(listed);
  Dense<float> fitted({curves.frames, curves.count});
  const Rows<float> rows{fitted.mutable_data(), curves.count};
  const Pursuit problem{view(basis), view(weights), mu, non_negative, leave_out};
  const Execution how = execution(threads, Py_None);
  {
    const py::gil_scoped_release release;
    basis_pursuit(problem, curves, rows, how);
  }
  return fitted;
}

const Subject kLinear([](py::module_& module) { module.def("basis_pursuit", pursue); });

}  // namespace
}  // namespace petkin::bindings
