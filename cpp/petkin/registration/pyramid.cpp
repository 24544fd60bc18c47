#include "petkin/registration/pyramid.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "petkin/registration/geometry.hpp"
#include "petkin/registration/resample.hpp"
#include "petkin/registration/rigid.hpp"

namespace petkin {
namespace {

/// The centre, in mm, of what is brighter than the volume's mean.
Point centre_of_subject(const Level& level) {
  double total = 0;
  double count = 0;
  for (const float value : level.values) {
    total += std::isfinite(value) ? value : 0;
    count += std::isfinite(value) ? 1 : 0;
  }
  Point centre = (extent(level.shape) - Point::Ones()) / 2;
  double bright = 0;
  const auto [nx, ny, nz] = level.shape;
  for (Index i = 0; i < nx * ny * nz; ++i) {
    if (!(level.values[i] > total / count)) continue;
    centre += (extent({i % nx, i / nx % ny, i / nx / ny}) - centre) / ++bright;
  }
  return to_transform(level.to_world) * centre;
}

/// The images as their headers place them, centre on centre, and a nudge each way from there. An
/// MR has a neck and a face that PET lacks, so the centres can be some way apart.
std::vector<Affine> starts_around(const Point& centre, const Point& moving_centre, double nudge) {
  const Transform centred(Eigen::Translation3d(moving_centre - centre));
  std::vector starts{kIdentity, to_affine(centred)};
  for (int axis = 0; axis < 6; ++axis) {
    for (const double sign : {-1.0, 1.0}) {
      const Twist twist = Twist::Unit(axis) * sign * (axis < 3 ? nudge : 0.35);
      starts.push_back(to_affine(centred * motion_about(centre, twist)));
    }
  }
  return starts;
}

/// The best match, passing over those that owe it to a small overlap.
const Registration& best_of(const std::vector<Registration>& tried) {
  const double most = std::ranges::max(tried, {}, &Registration::overlap).overlap;
  return *std::ranges::max_element(tried, {}, [&](const Registration& each) {
    return each.match * std::min(each.overlap, 0.7 * most);
  });
}

}  // namespace

Level shrink(const Image& image, double spacing, double sigma, const Execution& execution) {
  const Series& source = image.series;
  const Point voxel = voxel_size(image.to_world);
  if (!(spacing > 0 && voxel.minCoeff() > 0) || std::ranges::min(source.shape) < 1) {
    throw std::invalid_argument("shrinking takes an image with voxels, and a positive spacing");
  }
  Level level{{}, {}, source.frames(), {}};
  Shape block;
  for (int axis = 0; axis < 3; ++axis) {
    const double ratio = std::clamp(spacing / voxel[axis], 1.0, extent(source.grid())[axis]);
    block[axis] = std::lround(ratio);
    level.shape[axis] = source.shape[axis] / block[axis];
  }
  level.to_world = to_affine(to_transform(image.to_world) *
                             Eigen::Translation3d((extent(block) - Point::Ones()) / 2) *
                             Eigen::Scaling(extent(block)));
  level.values.resize(voxel_count(level.shape) * level.frames);
  block_mean(source, {block[0], block[1], block[2], 1}, std::vector(level.frames, 1.0F),
             level.values.data(), execution);
  if (sigma > 0) {
    const Point width = sigma * voxel_size(level.to_world).cwiseInverse();
    smooth(level.image().series, {width[0], width[1], width[2]}, level.values.data(), execution);
  }
  return level;
}

void clip_spikes(Level& level) {
  constexpr Index kStep = 7;
  constexpr Index kRank = 8;  // which passes over some sixty voxels
  const Index voxels = voxel_count(level.shape);
  std::vector<float> sizes;
  for (Index frame = 0; frame < level.frames; ++frame) {
    const auto values = std::span(level.values).subspan(frame * voxels, voxels);
    sizes.clear();
    for (Index i = 0; i < voxels; i += kStep) {
      if (std::isfinite(values[i]) && values[i] != 0) sizes.push_back(std::abs(values[i]));
    }
    if (std::ssize(sizes) < 10 * kRank) continue;
    std::ranges::partial_sort(sizes, sizes.begin() + kRank + 1, std::greater());
    const float limit = 3 * sizes[kRank];
    for (float& value : values) value = std::clamp(value, -limit, limit);
  }
}

double working_spacing(const Shape& shape, const Affine& to_world) {
  const double volume = voxel_size(to_world).cwiseProduct(extent(shape)).prod();
  return std::min(4.0, std::cbrt(volume / 60'000));
}

Registration register_volumes(const Image& fixed, const Image& moving, const Execution& execution) {
  if (fixed.series.frames() != 1 || moving.series.frames() != 1) {
    throw std::invalid_argument("each image to register has one frame");
  }
  const double spacing = working_spacing(fixed.series.grid(), fixed.to_world);
  std::array finest{shrink(fixed, spacing / 2, 0, execution),
                    shrink(moving, spacing / 2, 0, execution)};
  for (Level& level : finest) clip_spikes(level);
  const auto levels = [&](double size) {
    return std::array{shrink(finest[0].image(), size, size / 2, execution),
                      shrink(finest[1].image(), size, size / 2, execution)};
  };
  const auto [coarse_fixed, coarse_moving] = levels(2 * spacing);
  const Point centre = centre_of_subject(coarse_fixed);
  const RigidOptions options{.centre = {centre[0], centre[1], centre[2]}, .max_iterations = 60};
  const auto starts = starts_around(centre, centre_of_subject(coarse_moving), 6 * spacing);
  Registration best =
      best_of(align(coarse_fixed.image(), coarse_moving.image(), starts, options, execution));
  for (const double finer : {spacing, spacing / 2}) {
    const auto [fine_fixed, fine_moving] = levels(finer);
    best =
        align(fine_fixed.image(), fine_moving.image(), {&best.transform, 1}, options, execution)[0];
  }
  return best;
}

}  // namespace petkin
