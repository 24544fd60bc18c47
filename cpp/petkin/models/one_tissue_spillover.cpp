// The myocardium beside both ventricles:
// C = (1 - vB - vRV) K1 exp(-k2 t) * plasma + vB left ventricle + vRV right ventricle
#include "petkin/inference/engine.hpp"
#include "petkin/kinetics/compartments.hpp"

namespace petkin {
namespace {

struct OneTissueSpillover {
  static constexpr std::array kParameters{
      kInflux, kEfflux, kBloodVolume,
      Parameter{{"vRV", kNoUnit, Scale::kFraction}, {0.02, 2}, 0.995}};
  static constexpr std::array kDerived{Quantity{"VT", kVolumeUnit, Scale::kLog, 1.0F}};
  static constexpr bool kPositive = true;

  template <class T>
  static Terms<T, 1, 2> terms(const std::array<T, 4>& parameters) {
    const auto& [K1, k2, vB, vRV] = parameters;
    return {.rate = {k2}, .amplitude = {(1.0F - (vB + vRV)) * K1}, .share = {vB, vRV}};
  }

  template <class T>
  static std::array<T, 1> derived(const std::array<T, 4>& parameters) {
    return {parameters[0] / parameters[1]};
  }

  static Vector<4> guess(const Terms<Lanes, 1, 2>& terms) {
    const Lanes vB = starting_fraction(terms.share[0]);
    const Lanes vRV = min(starting_fraction(terms.share[1]), 0.97F - vB);
    return {terms.amplitude[0] / (1.0F - vB - vRV), terms.rate[0], vB, vRV};
  }
};

const KnownModel kOneTissueSpillover("1TCM+RV", EngineFor<OneTissueSpillover>());

}  // namespace
}  // namespace petkin
