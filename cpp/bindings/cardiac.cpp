#include "bindings/series.hpp"
#include "petkin/cardiac/cup_search.hpp"
#include "petkin/cardiac/probe.hpp"

namespace petkin::bindings {
namespace {

template <class T>
std::span<T> writable(Dense<T>& array) {
  return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

Dense<float> probe_series(const py::array& data, const Dense<float>& points,
                          const Dense<float>& offsets, int order, int threads) {
  const Series source = series(data);
  Dense<float> result({source.frames(), points.size() / 3});
  const auto values = writable(result);
  const py::gil_scoped_release release;
  probe(source, view(points), view(offsets), static_cast<Interpolation>(order), values,
        execution(threads, Py_None));
  return result;
}

std::pair<Dense<float>, Dense<float>> search_cups(const py::array& data,
                                                  const Dense<float>& centres,
                                                  const Dense<float>& rays,
                                                  const Dense<std::uint8_t>& walls,
                                                  Index ridge_reach, int threads) {
  const Series image = series(data);
  std::pair result{Dense<float>(centres.size() / 3), Dense<float>(centres.size() / 3)};
  const auto scores = writable(result.first);
  const auto numbers = writable(result.second);
  const py::gil_scoped_release release;
  best_cups(image, view(centres), {view(rays), view(walls), ridge_reach}, scores, numbers,
            execution(threads, Py_None));
  return result;
}

const Subject kCardiac([](py::module_& module) {
  module.def("probe", probe_series);
  module.def("best_cups", search_cups);
});

}  // namespace
}  // namespace petkin::bindings
