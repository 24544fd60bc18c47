// Fits a curve and registers two volumes with the installed library, all in this program's buffers.
// It fails if either answer is wrong.
#include <cmath>
#include <cstdio>
#include <exception>
#include <petkin/inference/fit.hpp>
#include <petkin/registration/rigid.hpp>
#include <vector>

namespace {

using petkin::Index;

/// A steady infusion gives the tissue curve K1 / k2 (1 - exp(-k2 t)).
float fit_influx(double K1, double k2) {
  constexpr Index kFrames = 20;
  petkin::Model model;
  model.kind = "1TCM";
  model.input = {.time = {0, 1200}, .value = {1, 1}};
  model.measured = {std::vector<double>(kFrames, 1)};  // whole blood
  model.fixed = {std::nullopt, std::nullopt, 0.0};     // K1, k2, vB
  std::vector<float> curve;
  for (Index k = 0; k < kFrames; ++k) {
    const auto minute = static_cast<double>(k);
    model.frames.start.push_back(60 * minute);
    model.frames.duration.push_back(60);
    const double missing = (std::exp(-k2 * minute) - std::exp(-k2 * (minute + 1))) / k2;
    curve.push_back(static_cast<float>(K1 / k2 * (1 - missing)));
  }

  petkin::FitOptions options;
  options.noise.constant.assign(kFrames, 0);
  options.noise.proportional.assign(kFrames, 1.0 / 60);
  const Index quantities = petkin::describe(model.kind).quantities();
  std::vector<float> estimate(quantities);
  std::vector<float> sd(quantities);
  petkin::Status status{};
  float free_energy = 0;
  petkin::fit_variational(
      model, {.data = curve.data(), .count = 1, .frames = kFrames, .frame_stride = sizeof(float)},
      options,
      {.estimate = {estimate.data(), 1},
       .sd = {sd.data(), 1},
       .status = &status,
       .free_energy = &free_energy});
  return status == petkin::Status::kSound ? estimate[0] : NAN;
}

constexpr Index kSide = 48;

/// Three blobs, on voxels of 2 mm, moved along x.
std::vector<float> blobs(double millimetres) {
  std::vector<float> volume;
  for (Index i = 0; i < kSide * kSide * kSide; ++i) {
    const auto position = [&](Index stride) { return 2 * static_cast<double>(i / stride % kSide); };
    const auto blob = [&](double x, double y, double z, double width) {
      const double distance = std::hypot(position(1) - millimetres - x, position(kSide) - y,
                                         position(kSide * kSide) - z);
      return std::exp(-std::pow(distance / width, 2));
    };
    volume.push_back(
        static_cast<float>(blob(45, 48, 48, 22) + blob(32, 60, 44, 8) + blob(56, 40, 62, 10)));
  }
  return volume;
}

double find_shift(double millimetres) {
  const std::vector<float> fixed = blobs(0);
  const std::vector<float> moving = blobs(millimetres);
  const auto image = [](const std::vector<float>& volume) {
    return petkin::Image{petkin::dense_series(volume.data(), {kSide, kSide, kSide}),
                         {{{2, 0, 0, -47}, {0, 2, 0, -47}, {0, 0, 2, -47}}}};
  };
  return petkin::register_volumes(image(fixed), image(moving)).transform[0][3];
}

}  // namespace

int main() try {
  const double K1 = fit_influx(0.5, 0.1);
  const double shift = find_shift(5);
  std::printf("K1 %.4f (true 0.5), shift %.2f mm (true 5)\n", K1, shift);
  return std::abs(K1 - 0.5) < 1e-3 && std::abs(shift - 5) < 0.3 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
