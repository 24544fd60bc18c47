#include "petkin/linear/batch.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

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

struct Extent {
  Lanes peak;
  /// Finite, and small enough for its squares to be.
  Mask usable;
};

PETKIN_INLINE Extent measure(std::span<const Lanes> samples) {
  Lanes total = 0.0F;
  Lanes peak = 0.0F;
  for (const Lanes& sample : samples) {
    total += abs(sample);
    peak = max(peak, sample);
  }
  return {peak, total < 1e12F};
}

}  // namespace

SharedWeights::SharedWeights(const Weighting& weighting, Index curve_frames)
    : frames(curve_frames),
      scale(checked_scale(weighting, frames)),
      nan_is_missing(weighting.nan_is_missing) {
  const ScaledNoise noise(weighting.noise, frames, scale);
  for (Index k = 0; k < frames; ++k) {
    const auto activity = std::max(static_cast<float>(weighting.typical[k] * scale), Noise::kFloor);
    variance.push_back({noise.constant[k], noise.proportional[k]});
    weight.push_back(noise.counted[k] / variance[k].at(activity));
    mid_time.push_back(
        static_cast<float>(weighting.frames.start[k] + weighting.frames.duration[k] / 2));
  }
}

Batch::Batch(const SharedWeights& shared, int unknowns, Index from, Index begin)
    : value(shared.frames),
      counted(shared.frames),
      shared_(&shared),
      from_(from),
      begin_(begin),
      full_freedom_(static_cast<float>(-unknowns)) {
  for (Index k = begin; k < shared.frames; ++k) {
    if (k >= from && shared.weight[k] > 0) ++full_freedom_;
    gaps_ |= k > begin && shared.weight[k] == 0 && shared.weight[k - 1] > 0;
  }
}

void Batch::load(const Curves& curves, Index first) {
  first_ = first;
  count_ = curves.count;
  // Curves that lie one after another are read fastest a whole packet at a time.
  const bool rows = std::abs(curves.frame_stride) < std::abs(curves.curve_stride);
  const Index skipped = rows ? std::clamp<Index>(curves.frames - kPacketSize, 0, begin_) : begin_;
  Curves part = curves;
  part.data = static_cast<const char*>(curves.data) + skipped * curves.frame_stride;
  part.frames -= skipped;
  load_curves(part, first, shared_->scale, value.data() + skipped);

  degrees_of_freedom = full_freedom_;
  if (bridged_) count_all();
  Extent extent = measure(std::span(value).subspan(begin_));
  bridged_ = gaps_ || full_freedom_ < 1 || !all(extent.usable);
  floor = Noise::kFloor * extent.peak;
  status = select(extent.peak > 0.0F, as_float(Status::kSound), as_float(Status::kNoSignal));
  if (!bridged_) return;

  status = as_float(Status::kSound);
  bridge();
  extent = measure(std::span(value).subspan(begin_));
  floor = Noise::kFloor * extent.peak;
  flag((degrees_of_freedom < 1.0F) | !extent.usable, Status::kNotFinite);
  flag(extent.peak <= 0.0F, Status::kNoSignal);
}

void Batch::count_all() {
  for (Index k = 0; k < shared_->frames; ++k) counted[k] = shared_->weight[k] > 0 ? 1.0F : 0.0F;
}

// Frames left out at the start keep their values, for no neighbour says how the curve rose.
void Batch::bridge() {
  earlier_time_.resize(shared_->frames);
  Lanes known = 0.0F;
  Lanes known_time = std::min(0.0F, shared_->mid_time[0] - 1);
  bool begun = false;
  for (Index k = begin_; k < shared_->frames; ++k) {
    const bool counts = shared_->weight[k] > 0;
    const Mask finite = is_finite(value[k]);
    if (counts) {
      flag((!finite) & (every_lane(!shared_->nan_is_missing) | (value[k] == value[k])),
           Status::kNotFinite);
      counted[k] = select(finite, 1.0F, 0.0F);
      if (k >= from_) degrees_of_freedom -= 1.0F - counted[k];
    }
    begun |= counts;
    const Mask usable = finite & every_lane(counts || !begun);
    known = value[k] = select(usable, value[k], known);
    known_time = earlier_time_[k] = select(usable, shared_->mid_time[k], known_time);
  }
  known_time = std::numeric_limits<float>::infinity();
  for (Index k = shared_->frames - 1; k >= begin_; --k) {
    const Lanes gone = shared_->mid_time[k] - earlier_time_[k];
    const Mask usable = gone == 0.0F;
    known = select(usable, value[k], known);
    value[k] += (known - value[k]) * gone / max(known_time - earlier_time_[k], 1e-6F);
    known_time = select(usable, shared_->mid_time[k], known_time);
  }
}

void Batch::store_status(Status* row) const {
  std::array<float, kLanes> codes;
  status.store(codes.data());
  std::array<Status, kLanes> verdicts;
  for (int lane = 0; lane < kLanes; ++lane) {
    verdicts[lane] = static_cast<Status>(static_cast<int>(codes[lane]));
  }
  if (first_ + kLanes <= count_) {
    std::memcpy(row + first_, verdicts.data(), kLanes);
  } else {
    std::memcpy(row + first_, verdicts.data(), count_ - first_);
  }
}

}  // namespace petkin
