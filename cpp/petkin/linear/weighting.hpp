// How the linear fits weigh their frames.
#pragma once

#include <vector>

#include "petkin/inference/options.hpp"
#include "petkin/kinetics/convolution.hpp"

namespace petkin {

/// The weights start from a typical curve, so that none is weighted by its own noise. Each curve's
/// own variances enter its uncertainty, at the level that its residuals show.
struct Weighting {
  Frames frames;
  /// Only the variances are used, not the prior on their level.
  Noise noise;
  /// One value a frame, in the unit of the curves.
  std::vector<double> typical;
  /// Whether NaN marks a sample to leave out. Otherwise it makes the status kNotFinite.
  bool nan_is_missing = false;
};

}  // namespace petkin
