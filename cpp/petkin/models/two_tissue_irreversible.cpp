// The two-tissue model with k4 = 0: what binds stays, and Ki replaces VT as the outcome.
// k4 is listed, for the caller to fix at 0, so that both models have the same parameters.
#include "petkin/inference/engine.hpp"
#include "petkin/kinetics/compartments.hpp"

namespace petkin {
namespace {

struct TwoTissueIrreversible {
  static constexpr std::array kParameters{kInflux, kEfflux, kBinding, kRelease, kBloodVolume};
  static constexpr std::array kDerived{Quantity{"Ki", kFlowUnit, Scale::kLog, 0.5F}};
  static constexpr bool kPositive = true;

  template <class T>
  static Terms<T, 2, 1> terms(const std::array<T, 5>& parameters) {
    const auto& [K1, k2, k3, k4, vB] = parameters;
    const T influx = (1.0F - vB) * K1;
    const T trapped = influx * k3 / (1e-30F + k2 + k3);
    return {.rate = {0.0F * k3, k2 + k3}, .amplitude = {trapped, influx - trapped}, .share = {vB}};
  }

  template <class T>
  static std::array<T, 1> derived(const std::array<T, 5>& parameters) {
    const auto& [K1, k2, k3, k4, vB] = parameters;
    return {K1 * k3 / (k2 + k3)};
  }

  static Vector<5> guess(const Terms<Lanes, 2, 1>& terms) {
    const Lanes vB = starting_fraction(terms.share[0]);
    const Lanes influx = terms.amplitude[0] + terms.amplitude[1];
    const Lanes k3 = terms.rate[1] * clamp(terms.amplitude[0] / influx, 0.002F, 0.95F);
    return {influx / (1.0F - vB), terms.rate[1] - k3, k3, 0.0F, vB};
  }
};

const KnownModel kTwoTissueIrreversible("2TCM3k", EngineFor<TwoTissueIrreversible>());

}  // namespace
}  // namespace petkin
