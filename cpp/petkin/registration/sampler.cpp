#include "petkin/registration/sampler.hpp"

namespace petkin {
namespace {

/// The voxel below each point, and how far past it the point lies.
struct Cells {
  std::array<std::int32_t, kLanes> offset;
  Points fraction;
  /// Whether the voxels follow each other in memory, as most do under a small rigid motion.
  bool consecutive;

  PETKIN_INLINE Cells(const PaddedVolume& volume, const Points& points) {
    float below[3][kLanes];
    for (int axis = 0; axis < 3; ++axis) {
      const Lanes whole = floor(points[axis]);
      whole.store(below[axis]);
      fraction[axis] = points[axis] - whole;
    }
    const auto row = static_cast<std::int32_t>(volume.row_stride());
    const auto slice = static_cast<std::int32_t>(volume.slice_stride());
    for (int lane = 0; lane < kLanes; ++lane) {
      offset[lane] = static_cast<std::int32_t>(below[0][lane]) +
                     static_cast<std::int32_t>(below[1][lane]) * row +
                     static_cast<std::int32_t>(below[2][lane]) * slice;
    }
    std::uint32_t apart = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      apart |= static_cast<std::uint32_t>(offset[lane] - lane - offset[0]);
    consecutive = apart == 0;
  }

  PETKIN_INLINE Lanes gather(const float* origin) const {
    if (consecutive) return Lanes::load(origin + offset[0]);
    float values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = origin[offset[lane]];
    return Lanes::load(values);
  }
};

Lanes nearest(const PaddedVolume& volume, Points points) {
  for (int axis = 0; axis < 3; ++axis) {
    points[axis] = min(points[axis] + 0.5F, static_cast<float>(volume.shape()[axis] - 1));
  }
  return Cells(volume, points).gather(volume.row(0, 0));
}

Lanes linear(const PaddedVolume& volume, const Points& points) {
  const Cells cells(volume, points);
  const auto mix = [&](const Lanes& low, const Lanes& high, int axis) {
    return low + cells.fraction[axis] * (high - low);
  };
  const auto along_x = [&](Index y, Index z) {
    return mix(cells.gather(volume.row(y, z)), cells.gather(volume.row(y, z) + 1), 0);
  };
  return mix(mix(along_x(0, 0), along_x(1, 0), 1), mix(along_x(0, 1), along_x(1, 1), 1), 2);
}

PETKIN_INLINE std::array<Lanes, 4> spline_weights(const Lanes& t) {
  const Lanes u = 1.0F - t;
  const auto near = [](const Lanes& d) { return 2.0F / 3 + d * d * (0.5F * d - 1.0F); };
  const auto far = [](const Lanes& d) { return d * d * d * (1.0F / 6); };
  return {far(u), near(t), near(u), far(t)};
}

Lanes cubic(const PaddedVolume& volume, const Points& points) {
  const Cells cells(volume, points);
  const auto wx = spline_weights(cells.fraction[0]);
  const auto wy = spline_weights(cells.fraction[1]);
  const auto wz = spline_weights(cells.fraction[2]);
  const Index row = volume.row_stride();
  const Index slice = volume.slice_stride();
  const float* corner = volume.row(-1, -1) - 1;

  if (cells.consecutive) {
    Lanes total = 0.0F;
    for (Index z = 0; z < 4; ++z) {
      Lanes plane = 0.0F;
      for (Index y = 0; y < 4; ++y) {
        const float* at = corner + cells.offset[0] + y * row + z * slice;
        plane += wy[y] * (wx[0] * Lanes::load(at) + wx[1] * Lanes::load(at + 1) +
                          wx[2] * Lanes::load(at + 2) + wx[3] * Lanes::load(at + 3));
      }
      total += wz[z] * plane;
    }
    return total;
  }

  // Otherwise one point at a time, with its four columns side by side.
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  float columns[kLanes][4];
  for (Index lane = 0; lane < kLanes; ++lane) {
    Four total{};
    for (Index z = 0; z < 4; ++z) {
      const float* at = corner + cells.offset[lane] + z * slice;
      const auto four = [&](Index y) { return *reinterpret_cast<const Four*>(at + y * row); };
      total += wz[z][lane] * (wy[0][lane] * four(0) + wy[1][lane] * four(1) +
                              wy[2][lane] * four(2) + wy[3][lane] * four(3));
    }
    *reinterpret_cast<Four*>(columns[lane]) = total;
  }
  Lanes total;
  for (Index lane = 0; lane < kLanes; ++lane) {
    total[lane] = wx[0][lane] * columns[lane][0] + wx[1][lane] * columns[lane][1] +
                  wx[2][lane] * columns[lane][2] + wx[3][lane] * columns[lane][3];
  }
  return total;
}

}  // namespace

void Sampler::load(const Series& source, Index frame, Interpolation interpolation,
                   const Execution& execution) {
  interpolation_ = interpolation;
  holes_.reset();
  const bool has_holes = volume_.load(source, frame, execution);
  if (interpolation == Interpolation::kNearest) return;
  if (has_holes) holes_ = volume_.patch_holes();
  if (interpolation == Interpolation::kCubic) {
    static const std::array kKernels{spline_kernel(), spline_kernel(), spline_kernel()};
    volume_.convolve(kKernels, execution);
  }
  volume_.mirror_border();
}

Lanes Sampler::operator()(const Points& points, float outside) const {
  Points safe;
  Mask inside = every_lane(true);
  for (int axis = 0; axis < 3; ++axis) {
    safe[axis] = clamp(points[axis], -0.5F, static_cast<float>(volume_.shape()[axis]) - 0.5F);
    inside = inside & (safe[axis] == points[axis]);
  }
  if (!any(inside)) return outside;
  Lanes values = interpolation_ == Interpolation::kCubic    ? cubic(volume_, safe)
                 : interpolation_ == Interpolation::kLinear ? linear(volume_, safe)
                                                            : nearest(volume_, safe);
  // As at the edge of the field of view, a value stands while most of it was measured.
  if (holes_) values = select(linear(*holes_, safe) < 0.5F, values, kMissing);
  return select(inside, values, outside);
}

}  // namespace petkin
