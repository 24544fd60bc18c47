// Reads a series at scattered points that may move from frame to frame.
#pragma once

#include <span>

#include "petkin/registration/resample.hpp"

namespace petkin {

/// Samples frame k at each of `points` plus `offsets[k]`. Both are x, y, z triples in voxels.
/// `result` is (frames, points), and NaN beyond the field of view.
void probe(const Series& source, std::span<const float> points, std::span<const float> offsets,
           Interpolation interpolation, std::span<float> result, const Execution& execution);

}  // namespace petkin
