// From a posterior on the unbounded scales to what is reported, and into the caller's buffers.
#pragma once

#include <algorithm>

#include "petkin/inference/variational.hpp"

namespace petkin {

/// Which curve each lane holds, or kEmpty.
struct Columns {
  static constexpr Index kEmpty = -1;

  static Columns from(Index first, Index end) {
    Columns columns;
    for (Index lane = 0; lane < kLanes; ++lane) {
      columns.curve[lane] = first + lane < end ? first + lane : kEmpty;
    }
    columns.adjacent = first + kLanes <= end;
    return columns;
  }

  /// Does nothing if `row` is null.
  PETKIN_INLINE void store(const Lanes& values, float* row) const {
    if (row == nullptr) return;
    if (adjacent) {
      values.store(row + curve[0]);
    } else {
      scatter(values, row);
    }
  }

  template <class T>
  [[gnu::noinline]] void scatter(const Lanes& values, T* row) const {
    for (Index lane = 0; lane < kLanes; ++lane) {
      if (curve[lane] != kEmpty) row[curve[lane]] = static_cast<T>(values[lane]);
    }
  }

  std::array<Index, kLanes> curve;
  bool adjacent = false;
};

PETKIN_INLINE Mask has_estimates(const Lanes& status) {
  return (status == as_float(Status::kSound)) | (status == as_float(Status::kPoorlyIdentified));
}

/// A failed fit never looks like a good number.
PETKIN_INLINE Lanes unless_failed(const Lanes& status, const Lanes& value) {
  return select(has_estimates(status), value, std::numeric_limits<float>::quiet_NaN());
}

template <class Definition>
struct Summary {
  using Posterior = typename Variational<Definition>::Posterior;
  static constexpr int P = Definition::kParameters.size();
  static constexpr int Q = P + Definition::kDerived.size();

  static constexpr Quantity quantity(int q) {
    return q < P ? Definition::kParameters[q].quantity : Definition::kDerived[q - P];
  }

  /// Derived quantities get their SDs by the chain rule.
  [[gnu::flatten, gnu::noinline]] Summary(const Forward<Definition>& model, const Posterior& fitted)
      : posterior(fitted) {
    const auto parameters = model.duals(posterior.mean);
    const auto derived = Definition::derived(parameters);
    // The SD of a Student t is a little more than its scale.
    const Lanes freedom = max(posterior.degrees_of_freedom, 3.0F);
    const Lanes inflation = freedom / (freedom - 2.0F);
    PETKIN_UNROLL for (int q = 0; q < Q; ++q) {
      const Dual<P>& x = q < P ? parameters[q] : derived[q - P];
      estimate[q] = x.value;
      sd[q] = sqrt(inflation * max(q < P ? x.slope[q] * x.slope[q] * posterior.covariance(q, q)
                                         : dot(x.slope, posterior.covariance * x.slope),
                                   0.0F));
      if (std::isfinite(quantity(q).widest)) {
        doubt(!(sd[q] <= quantity(q).widest * natural_slope(quantity(q).scale, estimate[q])));
      }
    }
  }

  /// Marks sound lanes as poorly identified.
  PETKIN_INLINE void doubt(const Mask& where) {
    posterior.status = select(where & (posterior.status == as_float(Status::kSound)),
                              as_float(Status::kPoorlyIdentified), posterior.status);
  }

  [[gnu::noinline]] void write(const Columns& columns, const ScaledNoise& noise,
                               const Posteriors& out) const {
    const auto store = [&](const Lanes& values, float* row) {
      columns.store(unless_failed(posterior.status, values), row);
    };
    for (int q = 0; q < Q; ++q) {
      store(estimate[q], out.estimate[q]);
      store(sd[q], out.sd[q]);
    }
    columns.scatter(posterior.status, reinterpret_cast<std::uint8_t*>(out.status));
    store(posterior.free_energy, out.free_energy);
    store(1.0F / (posterior.precision * noise.level_scale), out.noise_level);
    store(posterior.degrees_of_freedom, out.degrees_of_freedom);
    if (!out.normal) return;
    for (int i = 0; i < P; ++i) store(posterior.mean[i], out.normal[i]);
    for (int i = 0; i < Symmetric<P>::kEntries; ++i) {
      store(posterior.covariance.entries[i], out.normal[P + i]);
    }
  }

  Posterior posterior;
  Vector<Q> estimate;
  Vector<Q> sd;
};

}  // namespace petkin
