// Counter-based random numbers. Each lane has a stream of its own, a function of the seed and the
// stream's number alone, so results depend neither on threads nor on the other lanes.
#pragma once

#include <array>
#include <cstdint>

#include "petkin/support/lanes.hpp"

namespace petkin {

class RandomLanes {
 public:
  RandomLanes(std::uint64_t seed, const std::array<Index, kLanes>& streams) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const std::uint64_t key = mix64(mix64(seed) + static_cast<std::uint64_t>(streams[lane]));
      low_key_[lane] = static_cast<std::uint32_t>(key);
      high_key_[lane] = static_cast<std::uint32_t>(key >> 32);
    }
  }

  /// Uniform on the open interval (0, 1), and symmetric about a half.
  PETKIN_INLINE Lanes uniform() {
    const auto count = static_cast<std::uint32_t>(mix64(counter_++));
    std::array<float, kLanes> values;
    for (int lane = 0; lane < kLanes; ++lane) {
      const std::uint32_t bits = mix32(mix32(count ^ low_key_[lane]) + high_key_[lane]);
      values[lane] = (static_cast<float>(static_cast<std::int32_t>(bits >> 9)) + 0.5F) * 0x1p-23F;
    }
    return Lanes::load(values.data());
  }

 private:
  // The finalisers of SplitMix64 and of MurmurHash3.
  static constexpr std::uint64_t mix64(std::uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  static constexpr std::uint32_t mix32(std::uint32_t x) {
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
  }

  std::array<std::uint32_t, kLanes> low_key_;
  std::array<std::uint32_t, kLanes> high_key_;
  std::uint64_t counter_ = 0;
};

/// What each step of a random walk in N dimensions draws. Many steps are drawn together, so that no
/// step waits for its numbers.
template <int N>
class RandomSteps {
 public:
  struct Step {
    /// Uniform between minus and plus a half.
    std::array<Lanes, N> deviate;
    Lanes log_uniform;
  };

  explicit RandomSteps(const RandomLanes& random) : random_(random) {}

  PETKIN_INLINE const Step& next() {
    if (used_ == steps_.size()) draw();
    return steps_[used_++];
  }

 private:
  [[gnu::flatten, gnu::noinline]] void draw() {
    for (Step& step : steps_) {
      for (Lanes& deviate : step.deviate) deviate = random_.uniform() - 0.5F;
      step.log_uniform = random_.uniform();
    }
    for (Step& step : steps_) step.log_uniform = log(step.log_uniform);
    used_ = 0;
  }

  RandomLanes random_;
  std::array<Step, 16> steps_;
  std::size_t used_ = steps_.size();
};

}  // namespace petkin
