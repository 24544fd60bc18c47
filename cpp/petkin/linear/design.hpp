// A regression made ready for float32: its columns are orthonormal. Internal to the core.
#pragma once

#include <array>
#include <vector>

#include "petkin/linear/batch.hpp"
#include "petkin/linear/regression.hpp"

namespace petkin {

struct Design {
  struct Frame {
    std::array<float, 2> column;
    /// The typical curve, and that times the time: all that a curve's weights may follow.
    std::array<float, 2> trend;
    float offset;
    /// As in RunningIntegral.
    float later;
    float own;
    float bend;
    /// What a Patlak plot divides by.
    float divisor;
  };
  /// For the orthonormal columns.
  struct Outcome {
    std::array<float, 4> above;
    std::array<float, 4> below;
    float shift;
  };

  Design(const Regression& regression, const Weighting& weighting, const SharedWeights& shared);

  Regression::Form form;
  bool unweighted_plot;
  /// Whether the variance depends on the activity.
  bool counting_noise = false;
  Index first;
  std::vector<Outcome> outcomes;
  std::vector<Frame> frames;
};

}  // namespace petkin
