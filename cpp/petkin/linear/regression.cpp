#include "petkin/linear/regression.hpp"

#include <algorithm>
#include <cmath>

#include "petkin/linear/design.hpp"
#include "petkin/linear/sandwich.hpp"
#include "petkin/support/curve_lanes.hpp"
#include "petkin/support/parallel.hpp"

namespace petkin {
namespace {

using Form = Regression::Form;

constexpr Index kChunk = 4096;
/// Per minute. It decides b only where the data cannot: for the reference region's own curve.
constexpr float kTypicalRate = 0.05F;
constexpr float kRidge = 1e-11F;

/// Fits `response = a . columns + b regressor` with F columns, and without b unless kIntegral.
template <int F, bool kIntegral>
class Solver {
 public:
  static constexpr int P = F + (kIntegral ? 1 : 0);

  Solver(const Design& design, const SharedWeights& shared)
      : design_(&design),
        shared_(&shared),
        batch_(shared),
        response_(shared.frames),
        regressor_(shared.frames),
        estimates_(design.outcomes.size()),
        variances_(design.outcomes.size()) {}

  /// Returns the area before the first frame.
  [[gnu::flatten]] Lanes fit(const Curves& curves, Index first, const Posteriors& out) {
    batch_.load(curves, first, design_->first, P);
    if (design_->unweighted_plot) {
      weigh_as_plot();
    } else if (kIntegral && design_->counting_noise) {
      weigh_by_trend();
    }
    const Projection projection = project();
    const Slope slope = kIntegral ? fit_slope(projection) : Slope{0.0F, 0.0F};
    report(projection, slope, covariance(projection, slope));
    batch_.write(estimates_, variances_, out);
    return projection.early_area;
  }

 private:
  /// The fit of the columns alone to the response, and to the regressor.
  struct Projection {
    Symmetric<F> inverse;
    Vector<F> response;
    Vector<F> regressor;
    Lanes energy;
    Lanes early_area;
  };
  struct Slope {
    Lanes b;
    Lanes inverse_length;
  };

  Index frames() const { return std::ssize(design_->frames); }

  bool logan() const { return kIntegral && design_->form == Form::kLogan; }

  void set_weight(Index k, const Lanes& variance) {
    batch_.weight[k] = select(batch_.weight[k] > 0.0F, 1.0F / variance, 0.0F);
  }

  void weigh_as_plot() {
    for (Index k = design_->first; k < frames(); ++k) {
      const Design::Frame& frame = design_->frames[k];
      const Lanes divisor = logan() ? batch_.value[k] - frame.offset : frame.divisor;
      const Lanes bounded = max(abs(divisor), 0.01F * batch_.floor);
      set_weight(k, bounded * bounded);
    }
  }

  /// The trend has the curve's rise or fall, but next to none of its noise.
  void weigh_by_trend() {
    Lanes level = 0.0F;
    Lanes tilt = 0.0F;
    for (Index k = design_->first; k < frames(); ++k) {
      level += batch_.value[k] * (shared_->weight[k] * design_->frames[k].trend[0]);
      tilt += batch_.value[k] * (shared_->weight[k] * design_->frames[k].trend[1]);
    }
    for (Index k = design_->first; k < frames(); ++k) {
      const Lanes flat = level * design_->frames[k].trend[0];
      const Lanes trend = max(flat + tilt * design_->frames[k].trend[1], 0.3F * flat);
      set_weight(k, shared_->variance(k, max(trend, batch_.floor)));
    }
  }

  Lanes without_columns(Lanes value, const Vector<F>& amounts, Index k) const {
    for (int i = 0; i < F; ++i) value -= amounts[i] * design_->frames[k].column[i];
    return value;
  }

  Projection project() {
    Lanes area = 0.0F;
    Lanes last = 0.0F;
    for (Index k = 0; kIntegral && k < design_->first; ++k) {
      last = batch_.value[k] - design_->frames[k].offset;
      area += design_->frames[k].later * last;
    }
    const Lanes early_area = area;
    Symmetric<F> gram;
    Vector<F> responses;
    Vector<F> regressors;
    gram.entries.fill(0.0F);
    responses.fill(0.0F);
    regressors.fill(0.0F);
    Lanes energy = 0.0F;
    for (Index k = design_->first; k < frames(); ++k) {
      const Design::Frame frame = design_->frames[k];
      const Lanes weight = batch_.weight[k];
      const Lanes curve = batch_.value[k] - frame.offset;
      const Lanes integral = area + frame.own * curve - frame.bend * (curve - last);
      last = curve;
      area += frame.later * curve;
      const Lanes response = logan() ? integral : curve;
      const Lanes regressor = logan() ? curve : integral;
      energy += weight * response * response;
      PETKIN_UNROLL for (int i = 0; i < F; ++i) {
        const Lanes weighted = weight * frame.column[i];
        responses[i] += weighted * response;
        if (kIntegral) regressors[i] += weighted * regressor;
        PETKIN_UNROLL for (int j = 0; j <= i; ++j) gram(i, j) += weighted * frame.column[j];
      }
      response_[k] = response;
      if (kIntegral) regressor_[k] = regressor;
    }
    const Symmetric<F> inverse = Cholesky<F>(gram).inverse();
    return {inverse, inverse * responses, inverse * regressors, energy, early_area};
  }

  Slope fit_slope(const Projection& projection) {
    Lanes length = kRidge * dot(projection.regressor, projection.regressor);
    Lanes along = length * (logan() ? -1 / kTypicalRate : -kTypicalRate);
    for (Index k = design_->first; k < frames(); ++k) {
      const Lanes regressor = without_columns(regressor_[k], projection.regressor, k);
      const Lanes weighted = batch_.weight[k] * regressor;
      length += weighted * regressor;
      along += weighted * without_columns(response_[k], projection.response, k);
      regressor_[k] = regressor;
    }
    const Lanes inverse_length = 1.0F / length;
    return {along * inverse_length, inverse_length};
  }

  /// Of the columns' coefficients at a given b, and of b. A frame's noise enters its own equation,
  /// and through the integral every later one, so this walks back from the last frame.
  Symmetric<P> covariance(const Projection& projection, const Slope& slope) {
    const Lanes by_curve = logan() ? -slope.b : 1.0F;
    const Lanes by_integral = logan() ? 1.0F : -slope.b;
    Symmetric<P> spread;
    Vector<P> later_rows;
    spread.entries.fill(0.0F);
    later_rows.fill(0.0F);
    Lanes later_weight = 0.0F;
    Lanes squares = 0.0F;
    Lanes expected = 0.0F;
    Lanes shared_noise = 0.0F;  // between the regressor and the residual
    const auto add = [&](const Vector<P>& influence, const Lanes& variance) {
      PETKIN_UNROLL for (int i = 0; i < P; ++i) {
        const Lanes scaled = variance * influence[i];
        PETKIN_UNROLL for (int j = 0; j <= i; ++j) spread(i, j) += scaled * influence[j];
      }
    };
    for (Index k = frames() - 1; k >= design_->first; --k) {
      const Design::Frame frame = design_->frames[k];
      const Lanes weight = batch_.weight[k];
      const Lanes variance = batch_.variance(k);
      Lanes residual = without_columns(response_[k], projection.response, k);
      Vector<P> row;
      PETKIN_UNROLL for (int i = 0; i < F; ++i) row[i] = weight * frame.column[i];
      if constexpr (kIntegral) {
        residual -= slope.b * regressor_[k];
        row[F] = weight * regressor_[k];
        const Lanes now = by_curve + by_integral * frame.own;
        const Lanes later = by_integral * frame.later;
        const Lanes own_noise = variance * weight * now;
        shared_noise += own_noise;
        expected += own_noise * now + variance * later * later * later_weight;
        later_weight += weight;
        PETKIN_UNROLL for (int i = 0; i < P; ++i) {
          const Lanes influence = now * row[i] + later * later_rows[i];
          later_rows[i] += row[i];
          row[i] = influence;
        }
      } else {
        expected += variance * weight;
      }
      squares += weight * residual * residual;
      add(row, variance);
    }
    if constexpr (kIntegral) {
      Lanes early = 0.0F;
      for (Index k = 0; k < design_->first; ++k) {
        early += batch_.variance(k) * (design_->frames[k].later * design_->frames[k].later);
      }
      early *= by_integral * by_integral;
      expected += early * later_weight;
      add(later_rows, early);
    }

    Symmetric<P> inverse;
    inverse.entries.fill(0.0F);
    std::ranges::copy(projection.inverse.entries, inverse.entries.begin());
    if (kIntegral) inverse(P - 1, P - 1) = slope.inverse_length;
    const Lanes level = batch_.noise_level(squares, expected - trace_of_product(inverse, spread),
                                           projection.energy);
    Symmetric<P> result = sandwich(inverse, spread, level);
    if (logan()) {
      const Lanes free_share = batch_.degrees_of_freedom / (batch_.degrees_of_freedom + P);
      const Lanes bias = level * shared_noise * free_share * slope.inverse_length;
      result(P - 1, P - 1) += bias * bias;
    }
    return result;
  }

  void report(const Projection& projection, const Slope& slope, const Symmetric<P>& covariance) {
    // The value of one side of an outcome, and its gradient.
    const auto evaluate = [&](const std::array<float, 4>& side, Vector<P>& gradient) {
      Lanes value = side[3];
      Lanes by_b = side[2];
      PETKIN_UNROLL for (int i = 0; i < F; ++i) {
        gradient[i] = side[i];
        value += gradient[i] * projection.response[i];
        by_b -= gradient[i] * projection.regressor[i];
      }
      if constexpr (kIntegral) gradient[F] = by_b;
      return kIntegral ? value + by_b * slope.b : value;
    };
    for (std::size_t q = 0; q < estimates_.size(); ++q) {
      const Design::Outcome& outcome = design_->outcomes[q];
      Vector<P> gradient;
      Vector<P> below_gradient;
      const Lanes inverse = 1.0F / evaluate(outcome.below, below_gradient);
      const Lanes ratio = evaluate(outcome.above, gradient) * inverse;
      for (int i = 0; i < P; ++i) gradient[i] = (gradient[i] - ratio * below_gradient[i]) * inverse;
      estimates_[q] = ratio + outcome.shift;
      variances_[q] = dot(gradient, covariance * gradient);
      if (q > 0) continue;
      batch_.flag(!is_finite(ratio + variances_[q]), Status::kNotConverged);
      if (kIntegral) batch_.judge(ratio, variances_[q]);
    }
  }

  const Design* design_;
  const SharedWeights* shared_;
  Batch batch_;
  std::vector<Lanes> response_;
  std::vector<Lanes> regressor_;
  std::vector<Lanes> estimates_;
  std::vector<Lanes> variances_;
};

}  // namespace

void fit_regression(const Regression& regression, const Weighting& weighting, const Curves& curves,
                    const Posteriors& out, float* early_area, const Execution& execution) {
  const SharedWeights shared(weighting, curves.frames);
  const Design design(regression, weighting, shared);

  const auto run = [&]<int F, bool kIntegral>() {
    parallel_for(curves.count, kChunk, execution, [&](const Chunk& chunk) {
      Solver<F, kIntegral> solver(design, shared);
      for (Index first = chunk.begin; first < chunk.end; first += kLanes) {
        const Lanes area = solver.fit(curves, first, out) * static_cast<float>(1 / shared.scale);
        if (early_area != nullptr) store_row(area, early_area, first, chunk.end);
      }
    });
  };
  if (regression.form == Form::kPlain) {
    run.operator()<2, false>();
  } else if (regression.columns.size() == 1) {
    run.operator()<1, true>();
  } else {
    run.operator()<2, true>();
  }
}

}  // namespace petkin
