#include "petkin/inference/samples.hpp"

#include "petkin/support/curve_lanes.hpp"

namespace petkin {

void Samples::load(const Curves& curves, Index first, const Setup& setup, const ScaledNoise& noise,
                   bool nan_is_missing) {
  load_curves(curves, first, setup.scale, value.data());
  Lanes present_count = 0.0F;
  Lanes highest = 0.0F;
  Lanes lowest = 0.0F;
  Lanes previous = 0.0F;
  Mask broken = every_lane(false);
  for (Index k = 0; k < setup.frames; ++k) {
    const Mask present = is_finite(value[k]) & every_lane(noise.counted[k] > 0);
    if (noise.counted[k] > 0) {
      broken = broken | (nan_is_missing ? (!present) & (value[k] == value[k]) : !present);
    }
    previous = value[k] = select(present, value[k], previous);
    counted[k] = select(present, 1.0F, 0.0F);
    present_count += counted[k];
    highest = max(highest, previous);
    lowest = min(lowest, previous);
  }
  count = present_count;
  size = max(highest, -lowest);
  const Mask too_few = count <= static_cast<float>(setup.free_parameters);
  status = select(highest > 0.0F, as_float(Status::kSound), as_float(Status::kNoSignal));
  status = select(broken | too_few, as_float(Status::kNotFinite), status);
}

void Samples::copy_lane(Index to, const Samples& other, Index from) {
  for (std::size_t k = 0; k < value.size(); ++k) {
    value[k][to] = other.value[k][from];
    counted[k][to] = other.counted[k][from];
    weight[k][to] = other.weight[k][from];
  }
  count[to] = other.count[from];
  size[to] = other.size[from];
  status[to] = other.status[from];
}

}  // namespace petkin
