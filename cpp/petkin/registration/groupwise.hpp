// The sums over voxels that one Gauss-Newton step on the poses of all frames needs.
//
// The frames are split into a few component images, each of which follows one curve in time, and a
// residual for each frame. Motion shows as the gradient of the first two components turning up in a
// later component or in the residuals. Fine and coarse detail are summed apart, and each voxel is
// weighted by the local variance of the image that is searched.
#pragma once

#include <span>
#include <vector>

#include "petkin/registration/series.hpp"

namespace petkin {

/// Six pose derivatives for each of the first two components.
constexpr Index kDerivatives = 12;

struct Group {
  /// Roughly aligned. A voxel counts only if every frame has it.
  Image frames;
  /// One a voxel, with x fastest: whether it counts.
  std::span<const std::uint8_t> mask;
  /// One a frame: what gives its noise unit variance.
  std::span<const double> scales;
  /// At least two orthonormal rows of one value a scaled frame, strongest first.
  std::span<const double> curves;
  /// The point, in mm, about which rotations turn.
  std::array<double, 3> centre;
  /// Detail is fine if it is smaller than about twice this many mm.
  double spacing;
};

/// Weighted sums of products. The columns are the derivatives, the components and, if the weights
/// are those of the residuals, the residuals.
struct Products {
  Index columns = 0;
  /// A row for each derivative and each component.
  std::vector<double> total;
  /// The first six rows alone, for each block of voxels.
  std::vector<double> blocks;
  /// Six by six: the products of the derivatives of a component that is nothing but noise.
  std::vector<double> noise;
};

/// For fine, then for coarse detail: the products under the weights of each component but the
/// first, and then under those of the residuals.
std::vector<Products> group_products(const Group& group, const Execution& execution = {});

}  // namespace petkin
