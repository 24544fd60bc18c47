// Images in the caller's own buffers.
#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "petkin/support/execution.hpp"

namespace petkin {

using Shape = std::array<Index, 3>;

/// The first three rows of a 4x4 matrix.
using Affine = std::array<std::array<double, 4>, 3>;

constexpr Affine kIdentity{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};

/// One or more volumes, with axes (x, y, z, frame). Values that are not finite are missing.
struct Series {
  std::variant<const float*, const double*, const std::int16_t*, const std::uint16_t*,
               const std::uint8_t*>
      data;
  std::array<Index, 4> shape;
  /// In elements, of either sign.
  std::array<Index, 4> strides;

  Shape grid() const { return {shape[0], shape[1], shape[2]}; }
  Index frames() const { return shape[3]; }
};

/// A series and the matrix that takes its voxel indices to millimetres.
struct Image {
  Series series;
  Affine to_world;
};

/// A view of values with x fastest and the frame slowest.
template <class T>
Series dense_series(const T* data, const Shape& shape, Index frames = 1) {
  const auto [nx, ny, nz] = shape;
  return {data, {nx, ny, nz, frames}, {1, nx, nx * ny, nx * ny * nz}};
}

inline Index voxel_count(const Shape& shape) { return shape[0] * shape[1] * shape[2]; }

}  // namespace petkin
