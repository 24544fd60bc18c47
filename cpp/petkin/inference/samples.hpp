// Sixteen curves, screened and ready to fit.
#pragma once

#include <vector>

#include "petkin/inference/setup.hpp"
#include "petkin/support/curves.hpp"

namespace petkin {

constexpr float as_float(Status status) { return static_cast<float>(status); }

struct Samples {
  explicit Samples(Index frames) : value(frames), counted(frames), weight(frames) {}

  /// Takes in the curves from `first` on.
  void load(const Curves& curves, Index first, const Setup& setup, const ScaledNoise& noise,
            bool nan_is_missing);

  void copy_lane(Index to, const Samples& other, Index from);

  /// Always finite: a sample that does not count repeats a neighbour.
  std::vector<Lanes> value;
  /// 1 or 0.
  std::vector<Lanes> counted;
  /// The inverse variances, up to the noise level. The solver sets them.
  std::vector<Lanes> weight;
  Lanes count;
  /// The largest absolute value.
  Lanes size;
  /// kSound, or why there is nothing to fit.
  Lanes status;
};

}  // namespace petkin
