// What became of each curve's fit.
#pragma once

#include <cstdint>

namespace petkin {

/// The three failures come with NaN for every estimate.
enum class Status : std::uint8_t {
  kSound = 0,
  kNoSignal = 1,
  kNotFinite = 2,
  kNotConverged = 3,
  /// There are estimates, but the data say little about a main outcome.
  kPoorlyIdentified = 4,
};

}  // namespace petkin
