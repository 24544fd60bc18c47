// Moves values between the caller's buffers and lanes, sixteen curves at a time.
#pragma once

#include <algorithm>

#include "petkin/support/curves.hpp"
#include "petkin/support/lanes.hpp"

namespace petkin {

/// Sets `frames[k]` to frame k of the curves from `first` on, times `scale`. Lanes past the last
/// curve repeat it.
void load_curves(const Curves& curves, Index first, double scale, Lanes* frames);

/// `row[first]` and what follows it in a row of `count` values. Lanes past the end repeat the last.
PETKIN_INLINE Lanes load_row(const float* row, Index first, Index count) {
  if (first + kLanes <= count) return Lanes::load(row + first);
  Lanes values;
  for (Index lane = 0; lane < kLanes; ++lane) values[lane] = row[std::min(first + lane, count - 1)];
  return values;
}

/// The reverse of load_row: lanes past the end are dropped.
PETKIN_INLINE void store_row(const Lanes& values, float* row, Index first, Index count) {
  if (first + kLanes <= count) {
    values.store(row + first);
  } else {
    for (Index lane = 0; first + lane < count; ++lane) row[first + lane] = values[lane];
  }
}

}  // namespace petkin
