// One frame as floats inside a mirrored border, so that no filter or sampler tests for an edge.
#pragma once

#include <vector>

#include "petkin/registration/series.hpp"

namespace petkin {

/// The centre and one side of a symmetric filter.
using Kernel = std::vector<float>;

Kernel gaussian_kernel(double sigma);

/// Turns samples into the coefficients of the cubic B-spline that passes through them.
Kernel spline_kernel();

class PaddedVolume {
 public:
  static constexpr Index kBorder = 2;

  explicit PaddedVolume(const Shape& shape);

  /// Copies a frame in, and returns whether any of it is missing.
  bool load(const Series& source, Index frame, const Execution& execution);
  /// Gives each missing voxel a neighbour's value, and returns a volume that is 1 there, else 0.
  PaddedVolume patch_holes();
  /// Filters along each axis, mirrored about the outermost voxels.
  void convolve(const std::array<Kernel, 3>& kernels, const Execution& execution);
  /// Call once the values are final and before sampling.
  void mirror_border();

  const Shape& shape() const { return shape_; }
  Index row_stride() const { return row_stride_; }
  Index slice_stride() const { return slice_stride_; }
  float* row(Index y, Index z) { return values_.data() + offset(y, z); }
  const float* row(Index y, Index z) const { return values_.data() + offset(y, z); }

 private:
  Index offset(Index y, Index z) const {
    return kBorder + (y + kBorder) * row_stride_ + (z + kBorder) * slice_stride_;
  }

  Shape shape_;
  /// The row's length, rounded up to whole vectors.
  Index width_;
  Index row_stride_;
  Index slice_stride_;
  std::vector<float> values_;
};

}  // namespace petkin
