#include "petkin/inference/setup.hpp"

#include <algorithm>
#include <cmath>

#include "petkin/support/require.hpp"

namespace petkin {
namespace {

// On every scale this is a value of about 1e-7 from the lower bound.
constexpr float kLowest = -16;

double checked_scale(const Model& model) {
  require(model.frames.size() > 0 && model.frames.start.size() == model.frames.duration.size(),
          "a model needs at least one frame, with a start and a duration");
  require(!model.input.value.empty() && !model.input.time.empty(), "a model needs an input curve");
  const double scale = 1 / std::ranges::max(model.input.value);
  require(scale > 0 && std::isfinite(scale), "the input curve has no activity");
  return scale;
}

/// An image is fitted in many calls with one input, so each thread keeps its last table.
std::shared_ptr<const BasisTable> table_for(const Model& model, double scale) {
  thread_local std::tuple<Frames, InputCurve, std::shared_ptr<const BasisTable>> last;
  auto& [frames, input, table] = last;
  if (!table || frames != model.frames || input != model.input) {
    last = {model.frames, model.input,
            std::make_shared<BasisTable>(model.frames, model.input, scale)};
  }
  return table;
}

ParameterSetup set_up(const Parameter& parameter, const Prior& prior, std::optional<double> fixed) {
  const Scale scale = parameter.quantity.scale;
  const auto high = static_cast<float>(to_unbounded(scale, parameter.limit));
  if (fixed) return {true, static_cast<float>(*fixed), 0, 1, 0, 0};
  const auto mean = static_cast<float>(to_unbounded(scale, prior.median));
  require(std::isfinite(mean) && prior.spread > 0, "a prior is out of its parameter's range");
  const auto spread = static_cast<float>(std::clamp(prior.spread, 1e-5, 1e3));
  return {false, static_cast<float>(prior.median), mean, spread, kLowest, high};
}

}  // namespace

Setup::Setup(const Model& model, const Description& description, Index measured_count)
    : frames(model.frames.size()),
      scale(checked_scale(model)),
      basis(table_for(model, scale)),
      measured(frames * measured_count) {
  require(std::ssize(model.measured) == measured_count, "wrong number of measured curves");
  for (Index c = 0; c < measured_count; ++c) {
    require(std::ssize(model.measured[c]) == frames, "a measured curve needs one value a frame");
    for (Index k = 0; k < frames; ++k) {
      measured[k * measured_count + c] = static_cast<float>(model.measured[c][k] * scale);
    }
  }
  const std::size_t count = description.parameters.size();
  require(model.fixed.empty() || model.fixed.size() == count, "wrong number of fixed values");
  require(model.priors.empty() || model.priors.size() == count, "wrong number of priors");
  for (std::size_t i = 0; i < count; ++i) {
    const Parameter& parameter = description.parameters[i];
    parameters.push_back(set_up(parameter, model.priors.empty() ? parameter.prior : model.priors[i],
                                model.fixed.empty() ? std::nullopt : model.fixed[i]));
    free_parameters += parameters.back().fixed ? 0 : 1;
  }
}

ScaledNoise::ScaledNoise(const Noise& noise, Index frames, double scale)
    : constant(frames, 1), proportional(frames), counted(frames) {
  require(std::ssize(noise.constant) == frames && std::ssize(noise.proportional) == frames,
          "noise needs one variance a frame");
  const auto variance = [&](Index k) {
    return (noise.constant[k] * scale + noise.proportional[k]) * scale;
  };
  double smallest = HUGE_VAL;
  for (Index k = 0; k < frames; ++k) {
    require(variance(k) > 0, "every frame's variance must be positive");
    smallest = std::min(smallest, variance(k));
  }
  require(std::isfinite(smallest), "every frame is left out");
  level_scale = static_cast<float>(smallest);
  for (Index k = 0; k < frames; ++k) {
    // Past this ratio a frame says nothing, and its weight would underflow.
    if (variance(k) > 1e12 * smallest) continue;
    counted[k] = 1;
    constant[k] = static_cast<float>(noise.constant[k] * scale * scale / smallest);
    proportional[k] = static_cast<float>(noise.proportional[k] * scale / smallest);
  }
}

}  // namespace petkin
