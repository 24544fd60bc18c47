#include "petkin/registration/resample.hpp"

#include <algorithm>

#include "bindings/series.hpp"

namespace petkin::bindings {
namespace {

Volumes resample_series(const py::array& data, const std::vector<Affine>& to_source, int order,
                        float outside, const Shape& shape, int threads,
                        const py::object& progress) {
  const Series source = series(data);
  Volumes result({shape[0], shape[1], shape[2], source.frames()});
  float* values = result.mutable_data();
  const py::gil_scoped_release release;
  resample(source, to_source, static_cast<Interpolation>(order), outside, shape, values,
           execution(threads, progress));
  return result;
}

Volumes smooth_series(const py::array& data, const std::array<double, 3>& sigma, int threads) {
  const Series source = series(data);
  Volumes result(source.shape);
  float* values = result.mutable_data();
  const py::gil_scoped_release release;
  smooth(source, sigma, values, execution(threads, Py_None));
  return result;
}

Volumes mean_of_blocks(const py::array& data, const std::array<Index, 4>& block,
                       const Dense<float>& frame_weights, int threads) {
  const Series source = series(data);
  auto shape = source.shape;
  for (int axis = 0; axis < 4; ++axis) shape[axis] /= std::max<Index>(block[axis], 1);
  Volumes result(shape);
  float* values = result.mutable_data();
  const py::gil_scoped_release release;
  block_mean(source, block, view(frame_weights), values, execution(threads, Py_None));
  return result;
}

const Subject kResample([](py::module_& module) {
  module.def("resample", resample_series);
  module.def("smooth", smooth_series);
  module.def("block_mean", mean_of_blocks);
});

}  // namespace
}  // namespace petkin::bindings
