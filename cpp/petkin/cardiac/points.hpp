// Lists of points, sixteen at a time. For the core's sources only.
#pragma once

#include <algorithm>
#include <span>

#include "petkin/registration/sampler.hpp"

namespace petkin {

/// The x, y, z triples from number `first` on. The last one fills any lanes that are left.
inline Points load_points(std::span<const float> triples, Index first) {
  const Index last = std::ssize(triples) / 3 - 1;
  std::array<std::array<float, kLanes>, 3> values;
  for (Index lane = 0; lane < kLanes; ++lane) {
    for (Index axis = 0; axis < 3; ++axis) {
      values[axis][lane] = triples[3 * std::min(first + lane, last) + axis];
    }
  }
  return {Lanes::load(values[0].data()), Lanes::load(values[1].data()),
          Lanes::load(values[2].data())};
}

inline Points moved(const Points& points, const float* step, float times = 1) {
  return {points[0] + times * step[0], points[1] + times * step[1], points[2] + times * step[2]};
}

/// Stores as many lanes as there is room for.
inline void store_some(const Lanes& values, std::span<float> to) {
  std::array<float, kLanes> lanes;
  values.store(lanes.data());
  std::copy_n(lanes.begin(), std::min(lanes.size(), to.size()), to.begin());
}

}  // namespace petkin
