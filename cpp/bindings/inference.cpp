#include "bindings/curves.hpp"
#include "petkin/inference/fit.hpp"

namespace petkin::bindings {
namespace {

std::vector<double> doubles(py::handle values) { return to_vector(values.cast<Dense<double>>()); }

/// From a petkin.models.compartment.Specification.
Model to_model(py::handle specification) {
  Model model{
      .kind = specification.attr("kind").cast<std::string>(),
      .frames = {doubles(specification.attr("start")), doubles(specification.attr("duration"))},
      .input = {doubles(specification.attr("time")), doubles(specification.attr("input"))},
      .measured = specification.attr("measured").cast<decltype(Model::measured)>(),
      .fixed = specification.attr("fixed").cast<decltype(Model::fixed)>(),
      .priors = {},
  };
  for (const py::handle prior : specification.attr("priors")) {
    const auto [median, spread] = prior.cast<std::pair<double, double>>();
    model.priors.push_back({median, spread});
  }
  return model;
}

/// From a petkin.models.Settings, with its noise model.
FitOptions to_options(py::handle settings, Index parameters, Index count) {
  const py::object noise = settings.attr("noise");
  return {
      .noise = {doubles(noise.attr("constant")), doubles(noise.attr("proportional"))},
      .nan_is_missing = settings.attr("nan_is_missing").cast<bool>(),
      .starts = settings.attr("starts").cast<int>(),
      .priors = view_rows<const float>(settings.attr("priors"), normal_rows(parameters), count),
      .discount = view_rows<const float>(settings.attr("discount"), 1, count).data,
  };
}

/// From a petkin.models.Estimates.
Posteriors to_posteriors(py::handle out, const Description& description, Index count) {
  const auto rows = [&](const char* name, Index height) {
    return view_rows<float>(out.attr(name), height, count);
  };
  return {
      .estimate = rows("estimate", description.quantities()),
      .sd = rows("sd", description.quantities()),
      .status =
          reinterpret_cast<Status*>(view_rows<std::uint8_t>(out.attr("status"), 1, count).data),
      .free_energy = rows("free_energy", 1).data,
      .degrees_of_freedom = rows("degrees_of_freedom", 1).data,
      .normal = rows("normal", normal_rows(std::ssize(description.parameters))),
  };
}

void fit(py::handle specification, py::handle tacs, py::handle settings, py::handle out,
         py::handle streams, int threads, py::handle progress) {
  const Model model = to_model(specification);
  const Description description = describe(model.kind);
  const Curves curves = view_curves(tacs);
  const FitOptions options = to_options(settings, std::ssize(description.parameters), curves.count);
  const Posteriors posteriors = to_posteriors(out, description, curves.count);
  const py::object sampling = settings.attr("sampler");
  if (sampling.is_none()) {
    const py::gil_scoped_release release;
    fit_variational(model, curves, options, posteriors, execution(threads, progress));
    return;
  }
  const SamplerOptions sampler{
      sampling.attr("iterations").cast<Index>(), sampling.attr("burn_in").cast<Index>(),
      sampling.attr("thin").cast<Index>(), sampling.attr("seed").cast<std::uint64_t>(),
      view_rows<const Index>(streams, 1, curves.count).data};
  const auto rows = [&](const char* name, Index each) {
    return view_rows<float>(out.attr(name), description.quantities() * each, curves.count);
  };
  const Chains chains{view_rows<float>(out.attr("acceptance"), 1, curves.count).data,
                      rows("effective_size", 1), rows("r_hat", 1),
                      rows("quantiles", Chains::kQuantiles), rows("draws", sampler.draws())};
  const py::gil_scoped_release release;
  fit_metropolis(model, curves, options, sampler, posteriors, chains, execution(threads, progress));
}

py::tuple as_tuple(const Quantity& quantity) {
  return py::make_tuple(quantity.name, quantity.unit, static_cast<int>(quantity.scale));
}

template <double (*kFunction)(Scale, const double&)>
auto on_scale() {
  return py::vectorize([](int scale, double x) { return kFunction(static_cast<Scale>(scale), x); });
}

const Subject kInference([](py::module_& module) {
  module.attr("NOISE_FLOOR") = Noise::kFloor;
  module.attr("QUANTILES") = Chains::kQuantiles;
  module.attr("DEVIATE_STEP") = Chains::kDeviateStep;
  module.def("to_natural", on_scale<to_natural<double>>());
  module.def("to_unbounded", on_scale<to_unbounded<double>>());
  module.def("natural_slope", on_scale<natural_slope<double>>());
  module.def("describe", [](const std::string& kind) {
    py::list parameters;
    py::list derived;
    const Description description = describe(kind);
    for (const auto& [quantity, prior, limit] : description.parameters) {
      parameters.append(py::make_tuple(as_tuple(quantity), prior.median, prior.spread, limit));
    }
    for (const Quantity& quantity : description.derived) derived.append(as_tuple(quantity));
    return py::make_tuple(parameters, derived);
  });
  module.def("predict", [](py::handle specification, const Dense<float>& values, int threads) {
    const Model model = to_model(specification);
    const Index count = values.shape(1);
    const auto parameters =
        view_rows<const float>(values, std::ssize(describe(model.kind).parameters), count);
    Dense<float> curves({count, model.frames.size()});
    float* out = curves.mutable_data();
    const py::none progress;
    {
      const py::gil_scoped_release release;
      predict(model, parameters, count, out, execution(threads, progress));
    }
    return curves;
  });
  module.def("fit", fit);
});

}  // namespace
}  // namespace petkin::bindings
