// The caller's time-activity curves, wherever and however they lie in memory.
#pragma once

#include <cstdint>

#include "petkin/support/execution.hpp"

namespace petkin {

enum class Precision : std::uint8_t { kFloat32, kFloat64 };

/// Frame `k` of curve `i` is at `data + position(i) * curve_stride + k * frame_stride` bytes.
struct Curves {
  const void* data = nullptr;
  Precision precision = Precision::kFloat32;
  Index count = 0;
  Index frames = 0;
  Index curve_stride = 0;
  Index frame_stride = 0;
  /// `count` positions, such as the voxels of a mask; or null for 0, 1, 2, ...
  const Index* positions = nullptr;

  Index position(Index curve) const { return positions != nullptr ? positions[curve] : curve; }
};

/// Rows of one value a curve, such as parameter maps.
template <class T>
struct Rows {
  T* data = nullptr;
  Index stride = 0;

  T* operator[](Index row) const { return data + row * stride; }
  /// Null if there are no rows.
  T* row(Index row) const { return data != nullptr ? (*this)[row] : nullptr; }
  explicit operator bool() const { return data != nullptr; }
};

}  // namespace petkin
