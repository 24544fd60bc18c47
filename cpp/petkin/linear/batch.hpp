// What the linear fits share: sixteen curves on their way in, and results on their way out.
// Internal to the core.
#pragma once

#include <limits>
#include <vector>

#include "petkin/inference/samples.hpp"
#include "petkin/linear/weighting.hpp"
#include "petkin/support/curve_lanes.hpp"

namespace petkin {

/// Of one frame, up to the noise level.
struct Variance {
  float constant;
  float proportional;

  template <class T>
  PETKIN_INLINE T at(const T& activity) const {
    return constant + proportional * activity;
  }
};

/// A Weighting, checked, for activity divided by the typical curve's peak.
struct SharedWeights {
  SharedWeights(const Weighting& weighting, Index curve_frames);

  Index frames;
  double scale;
  bool nan_is_missing;
  std::vector<Variance> variance;
  /// For the typical curve; 0 for a frame that is left out.
  std::vector<float> weight;
  std::vector<float> mid_time;
};

class Batch {
 public:
  /// For a fit of `unknowns` to the frames from `from` on. Those before `begin` are not read.
  Batch(const SharedWeights& shared, int unknowns, Index from = 0, Index begin = 0);

  /// Takes in the curves from `first` on.
  void load(const Curves& curves, Index first);

  /// Gives a status to the lanes that are still sound.
  PETKIN_INLINE void flag(const Mask& where, Status verdict) {
    status = select(where & (status == as_float(Status::kSound)), as_float(verdict), status);
  }

  /// A fit must explain three noise SDs' worth of its curve. `squares` and `energy` are the
  /// weighted sums of squares of the residuals and of the curve.
  PETKIN_INLINE void require_signal(const Lanes& squares, const Lanes& energy) {
    flag((energy - squares) * degrees_of_freedom <= 9.0F * squares, Status::kNoSignal);
  }

  /// The lanes fail if the main outcome is not positive, and are in doubt if its SD is half of it.
  PETKIN_INLINE void judge(const Lanes& outcome, const Lanes& variance) {
    flag(!((outcome > 0.0F) & is_finite(outcome + variance)), Status::kNotConverged);
    flag(4.0F * variance > outcome * outcome, Status::kPoorlyIdentified);
  }

  /// Writes the status, which is then final.
  PETKIN_INLINE void conclude(const Posteriors& out) {
    const Mask kept =
        (status == as_float(Status::kSound)) | (status == as_float(Status::kPoorlyIdentified));
    blank_ = select(kept, 0.0F, std::numeric_limits<float>::quiet_NaN());
    // The SD of a Student t is a little more than its scale.
    const Lanes freedom = max(degrees_of_freedom, 3.0F);
    inflation_ = freedom / (freedom - 2.0F);
    store(degrees_of_freedom, out.degrees_of_freedom);
    if (out.status != nullptr) store_status(out.status);
  }

  /// After conclude(). The lanes that failed get NaN.
  PETKIN_INLINE void write(Index row, const Lanes& estimate, const Lanes& variance,
                           const Posteriors& out) const {
    store(estimate, out.estimate.row(row));
    store(sqrt(inflation_ * max(variance, 0.0F)), out.sd.row(row));
  }

  PETKIN_INLINE void store(const Lanes& values, float* row) const {
    if (row != nullptr) store_row(values + blank_, row, first_, count_);
  }

  /// Always finite: a sample that does not count is bridged from its neighbours.
  std::vector<Lanes> value;
  /// 1 or 0.
  std::vector<Lanes> counted;
  /// The least activity that a variance is taken from.
  Lanes floor;
  Lanes degrees_of_freedom;
  Lanes status;

 private:
  void count_all();
  void bridge();
  void store_status(Status* row) const;

  Lanes blank_;
  Lanes inflation_;
  const SharedWeights* shared_;
  Index from_;
  Index begin_;
  float full_freedom_;
  /// Whether the weights leave out a frame after one that they count.
  bool gaps_ = false;
  bool bridged_ = true;
  Index first_ = 0;
  Index count_ = 0;
  std::vector<Lanes> earlier_time_;
};

}  // namespace petkin
