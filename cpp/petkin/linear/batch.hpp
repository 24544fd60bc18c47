// What the linear fits share: sixteen curves on their way in, and results on their way out.
// Internal to the core.
#pragma once

#include <span>
#include <vector>

#include "petkin/inference/samples.hpp"
#include "petkin/linear/weighting.hpp"

namespace petkin {

/// A Weighting, checked, for activity divided by the typical curve's peak.
struct SharedWeights {
  SharedWeights(const Weighting& weighting, Index curve_frames);

  template <class T>
  PETKIN_INLINE T variance(Index k, const T& activity) const {
    return noise.constant[k] + noise.proportional[k] * activity;
  }

  Index frames;
  double scale;
  ScaledNoise noise;
  bool nan_is_missing;
  std::vector<float> weight;
  std::vector<float> mid_time;
};

class Batch {
 public:
  explicit Batch(const SharedWeights& shared)
      : value(shared.frames), weight(shared.frames), shared_(&shared) {}

  /// Takes in the curves from `first` on, for a fit of `unknowns` to the frames from `from` on.
  void load(const Curves& curves, Index first, Index from, int unknowns);

  /// Up to the noise level. Its own noise averages out, since it is never used as a weight.
  PETKIN_INLINE Lanes variance(Index k) const { return shared_->variance(k, max(value[k], floor)); }

  /// Gives a status to the lanes that are still sound.
  PETKIN_INLINE void flag(const Mask& where, Status verdict) {
    status = select(where & (status == as_float(Status::kSound)), as_float(verdict), status);
  }

  /// The noise level, from the weighted sum of squared residuals and what that sum would be at
  /// level 1. `energy` is that sum for the curve itself: a fit must explain three SDs' worth of it.
  Lanes noise_level(const Lanes& squares, const Lanes& expected, const Lanes& energy);

  /// The lanes fail if `value` is not positive, and are in doubt if its SD is over half of it.
  void judge(const Lanes& main_value, const Lanes& main_variance);

  /// Writes a row for each estimate, and NaN for the lanes that failed.
  void write(std::span<const Lanes> estimates, std::span<const Lanes> variances,
             const Posteriors& out) const;

  /// Always finite: a sample that does not count is bridged from its neighbours.
  std::vector<Lanes> value;
  /// Zero where a sample does not count.
  std::vector<Lanes> weight;
  /// The least activity that a variance is taken from.
  Lanes floor;
  Lanes degrees_of_freedom;
  Lanes status;

 private:
  void bridge(Index from);

  const SharedWeights* shared_;
  Index first_ = 0;
  Index count_ = 0;
  std::vector<Lanes> earlier_time_;
};

}  // namespace petkin
