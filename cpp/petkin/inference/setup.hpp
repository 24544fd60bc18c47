// A model and its noise, checked and put in the form that every curve of a fit shares.
#pragma once

#include <memory>
#include <vector>

#include "petkin/inference/options.hpp"
#include "petkin/kinetics/basis_table.hpp"
#include "petkin/kinetics/model.hpp"

namespace petkin {

struct ParameterSetup {
  bool fixed;
  /// The fixed value, or the prior's median.
  float natural;
  // These are on the unbounded scale.
  float mean;
  float spread;
  float low;
  float high;
};

/// Activity is divided by the input's peak, so that no result depends on its unit.
struct Setup {
  Setup(const Model& model, const Description& description, Index measured_count);

  Index frames;
  double scale;
  std::shared_ptr<const BasisTable> basis;
  /// [frame][curve]
  std::vector<float> measured;
  std::vector<ParameterSetup> parameters;
  int free_parameters = 0;
};

/// Noise for activity times `scale`, and with variances near 1.
struct ScaledNoise {
  ScaledNoise(const Noise& noise, Index frames, double scale);

  std::vector<float> constant;
  std::vector<float> proportional;
  /// 1 for a frame that counts, 0 for one that is left out.
  std::vector<float> counted;
  /// A level for these variances is the caller's level times this.
  float level_scale;
};

}  // namespace petkin
