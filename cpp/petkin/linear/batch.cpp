#include "petkin/linear/batch.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "petkin/support/curve_lanes.hpp"
#include "petkin/support/require.hpp"

namespace petkin {
namespace {

double checked_scale(const Weighting& weighting, Index frames) {
  require(frames > 0 && weighting.frames.size() == frames &&
              std::ssize(weighting.frames.duration) == frames &&
              std::ssize(weighting.typical) == frames,
          "the frames, the typical curve and the curves must be equally long");
  const double scale = 1 / std::ranges::max(weighting.typical);
  require(scale > 0 && std::isfinite(scale), "the typical curve has no activity");
  return scale;
}

}  // namespace

SharedWeights::SharedWeights(const Weighting& weighting, Index curve_frames)
    : frames(curve_frames),
      scale(checked_scale(weighting, frames)),
      noise(weighting.noise, frames, scale),
      nan_is_missing(weighting.nan_is_missing) {
  for (Index k = 0; k < frames; ++k) {
    const auto activity = std::max(static_cast<float>(weighting.typical[k] * scale), Noise::kFloor);
    weight.push_back(noise.counted[k] / variance(k, activity));
    mid_time.push_back(
        static_cast<float>(weighting.frames.start[k] + weighting.frames.duration[k] / 2));
  }
}

void Batch::load(const Curves& curves, Index first, Index from, int unknowns) {
  first_ = first;
  count_ = curves.count;
  load_curves(curves, first, shared_->scale, value.data());
  Lanes total = 0.0F;
  Lanes peak = 0.0F;
  int counted = 0;
  bool gaps = false;
  for (Index k = 0; k < shared_->frames; ++k) {
    total += value[k];
    peak = max(peak, value[k]);
    weight[k] = shared_->weight[k];
    counted += k >= from && shared_->weight[k] > 0 ? 1 : 0;
    gaps |= k > 0 && shared_->weight[k] == 0 && shared_->weight[k - 1] > 0;
  }
  status = as_float(Status::kSound);
  degrees_of_freedom = static_cast<float>(counted - unknowns);
  if (gaps || !all(is_finite(total))) {
    bridge(from);
    peak = 0.0F;
    for (const Lanes& sample : value) peak = max(peak, sample);
  }
  // The squares of a larger curve would overflow.
  flag((degrees_of_freedom < 1.0F) | (peak > 1e12F), Status::kNotFinite);
  flag(peak <= 0.0F, Status::kNoSignal);
  floor = Noise::kFloor * peak;
}

// Frames left out at the start keep their values, for no neighbour says how the curve rose.
void Batch::bridge(Index from) {
  earlier_time_.resize(shared_->frames);
  Lanes known = 0.0F;
  Lanes known_time = std::min(0.0F, shared_->mid_time[0] - 1);
  bool begun = false;
  for (Index k = 0; k < shared_->frames; ++k) {
    const bool counts = shared_->weight[k] > 0;
    const Mask finite = is_finite(value[k]);
    if (counts) {
      flag((!finite) & (every_lane(!shared_->nan_is_missing) | (value[k] == value[k])),
           Status::kNotFinite);
      weight[k] = select(finite, weight[k], 0.0F);
      if (k >= from) degrees_of_freedom -= select(finite, 0.0F, 1.0F);
    }
    begun |= counts;
    const Mask usable = finite & every_lane(counts || !begun);
    known = value[k] = select(usable, value[k], known);
    known_time = earlier_time_[k] = select(usable, shared_->mid_time[k], known_time);
  }
  known_time = std::numeric_limits<float>::infinity();
  for (Index k = shared_->frames - 1; k >= 0; --k) {
    const Lanes gone = shared_->mid_time[k] - earlier_time_[k];
    const Mask usable = gone == 0.0F;
    known = select(usable, value[k], known);
    value[k] += (known - value[k]) * gone / max(known_time - earlier_time_[k], 1e-6F);
    known_time = select(usable, shared_->mid_time[k], known_time);
  }
}

Lanes Batch::noise_level(const Lanes& squares, const Lanes& expected, const Lanes& energy) {
  flag(!is_finite(energy), Status::kNotFinite);
  flag((energy - squares) * degrees_of_freedom <= 9.0F * squares, Status::kNoSignal);
  // Residuals under 1e-6 of the curve are rounding.
  return (squares + 1e-12F * energy) / expected;
}

void Batch::judge(const Lanes& main_value, const Lanes& main_variance) {
  flag(!((main_value > 0.0F) & is_finite(main_value + main_variance)), Status::kNotConverged);
  flag(4.0F * main_variance > main_value * main_value, Status::kPoorlyIdentified);
}

void Batch::write(std::span<const Lanes> estimates, std::span<const Lanes> variances,
                  const Posteriors& out) const {
  const Mask kept =
      (status == as_float(Status::kSound)) | (status == as_float(Status::kPoorlyIdentified));
  const auto store = [&](const Lanes& values, float* row) {
    if (row == nullptr) return;
    store_row(select(kept, values, std::numeric_limits<float>::quiet_NaN()), row, first_, count_);
  };
  // The SD of a Student t is a little more than its scale.
  const Lanes freedom = max(degrees_of_freedom, 3.0F);
  const Lanes inflation = freedom / (freedom - 2.0F);
  for (Index q = 0; q < std::ssize(estimates); ++q) {
    store(estimates[q], out.estimate.row(q));
    store(sqrt(inflation * max(variances[q], 0.0F)), out.sd.row(q));
  }
  store(degrees_of_freedom, out.degrees_of_freedom);
  std::array<float, kLanes> codes;
  status.store(codes.data());
  std::array<Status, kLanes> verdicts;
  for (int lane = 0; lane < kLanes; ++lane) {
    verdicts[lane] = static_cast<Status>(static_cast<int>(codes[lane]));
  }
  if (out.status == nullptr) return;
  std::copy_n(verdicts.begin(), std::min<Index>(kLanes, count_ - first_), out.status + first_);
}

}  // namespace petkin
