// The coarse copies of an image on which registration runs.
#pragma once

#include <vector>

#include "petkin/registration/series.hpp"

namespace petkin {

/// An image that owns its values, with x fastest and the frame slowest.
struct Level {
  std::vector<float> values;
  Shape shape;
  Index frames;
  Affine to_world;

  Image image() const { return {dense_series(values.data(), shape, frames), to_world}; }
};

/// Averages whole voxels into ones of about `spacing` mm, then smooths by a Gaussian of `sigma` mm.
Level shrink(const Image& image, double spacing, double sigma, const Execution& execution = {});

/// Limits each frame to a few times its ordinary extremes, so that a corrupt voxel or a point
/// source cannot outweigh the subject.
void clip_spikes(Level& level);

/// The finest spacing worth registering at: 4 mm for a human scanner, less for a smaller one.
double working_spacing(const Shape& shape, const Affine& to_world);

}  // namespace petkin
