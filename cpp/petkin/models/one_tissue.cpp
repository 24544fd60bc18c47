// C = (1 - vB) K1 exp(-k2 t) * plasma + vB blood
#include "petkin/inference/engine.hpp"
#include "petkin/kinetics/compartments.hpp"

namespace petkin {
namespace {

struct OneTissue {
  static constexpr std::array kParameters{kInflux, kEfflux, kBloodVolume};
  static constexpr std::array kDerived{Quantity{"VT", kVolumeUnit, Scale::kLog, 1.0F}};
  static constexpr bool kPositive = true;

  template <class T>
  static Terms<T, 1, 1> terms(const std::array<T, 3>& parameters) {
    const auto& [K1, k2, vB] = parameters;
    return {.rate = {k2}, .amplitude = {(1.0F - vB) * K1}, .share = {vB}};
  }

  template <class T>
  static std::array<T, 1> derived(const std::array<T, 3>& parameters) {
    const auto& [K1, k2, vB] = parameters;
    return {K1 / k2};
  }

  static Vector<3> guess(const Terms<Lanes, 1, 1>& terms) {
    const Lanes vB = starting_fraction(terms.share[0]);
    return {terms.amplitude[0] / (1.0F - vB), terms.rate[0], vB};
  }
};

const KnownModel kOneTissue("1TCM", EngineFor<OneTissue>());

}  // namespace
}  // namespace petkin
