// Nonlinear variational Bayes, as in Saillant et al. section II-B (after Chappell et al. 2009): a
// normal posterior for the parameters on their unbounded scales, and a Gamma posterior for the
// noise precision. Written once for every model; nothing is allocated while it runs, and no lane's
// result depends on another's.
#pragma once

#include <numbers>

#include "petkin/inference/forward.hpp"
#include "petkin/inference/rate_grid.hpp"
#include "petkin/inference/samples.hpp"
#include "petkin/support/curve_lanes.hpp"

namespace petkin {

template <class Definition>
class Variational {
 public:
  using Model = Forward<Definition>;
  static constexpr int P = Model::kParameters;
  using Point = Vector<P>;

  /// Converged when the next step is under sqrt(kTolerance) posterior SDs long.
  static constexpr float kTolerance = 3e-3F;
  /// Or when the step after it would be, at the rate that they are shrinking, and it is too short
  /// on the unbounded scales to change the covariance. The last step is taken without being tested.
  static constexpr float kShortStep = 0.04F;
  /// A fit has not converged if it stops with a step of a third of an SD left.
  static constexpr float kSettled = 0.1F;
  /// In squared SDs: a damped fit that ends farther from the mode is poorly identified.
  static constexpr float kLeftInValley = 2;
  /// Steps before any damping.
  static constexpr float kPatience = 6;
  static constexpr float kMostSteps = 200;
  /// On the unbounded scales: beyond this the linearised model is no guide.
  static constexpr float kLongestStep = 1.0F;
  /// The noise is never taken below 1e-4 of the signal, which is all that float32 can resolve.
  static constexpr float kNoiseFloor = 1e-8F;

  /// Nothing but Lanes, so that one lane's fit can be moved to another batch and go on there.
  struct State {
    Point prior_mean;
    Symmetric<P> prior_precision;
    Lanes discount;
    Point mean;
    /// Of the log posterior at the mean.
    Point slope;
    Point step;
    /// J'WJ at the mean.
    Symmetric<P> information;
    /// The weighted sums of squares of the residuals and of the curve.
    Lanes squares;
    Lanes energy;
    Lanes precision;
    /// The parameters that the data, not the prior, determine.
    Lanes determined;
    /// step' (posterior precision) step: twice the gain that the whole step should bring.
    Lanes gain;
    /// The fraction of the step to try next.
    Lanes length;
    /// Added to the curvature, as by Levenberg and Marquardt, once shorter steps have not helped.
    Lanes damping;
    Lanes steps;
    Mask running;
  };

  struct Batch {
    explicit Batch(Index frames) : samples(frames) {}

    [[gnu::noinline]] void copy_lane(Index to, const Batch& other, Index from) {
      samples.copy_lane(to, other.samples, from);
      for (std::size_t i = 0; i < sizeof(State) / sizeof(Lanes); ++i) {
        reinterpret_cast<Lanes*>(&state)[i][to] =
            reinterpret_cast<const Lanes*>(&other.state)[i][from];
      }
    }

    Samples samples;
    State state{};
  };

  struct Posterior {
    Point mean;
    Symmetric<P> covariance;
    Lanes precision;
    Lanes degrees_of_freedom;
    Lanes free_energy;
    Lanes status;
  };

  Variational(const Setup& setup, const ScaledNoise& noise, const FitOptions& options)
      : setup_(&setup), noise_(&noise), options_(&options), model_(setup), fitted_(setup.frames) {}

  /// Takes in the curves from `first` on, with their priors.
  [[gnu::noinline]] void load(Batch& batch, const Curves& curves, Index first) const {
    batch.samples.load(curves, first, *setup_, *noise_, options_->nan_is_missing);
    State& state = batch.state;
    Symmetric<P> covariance;
    const Rows<const float>& priors = options_->priors;
    for (int i = 0; i < P; ++i) {
      const ParameterSetup& parameter = setup_->parameters[i];
      const bool own = priors && !parameter.fixed;
      state.prior_mean[i] = own ? load_row(priors[i], first, curves.count) : parameter.mean;
      for (int j = 0; j <= i; ++j) {
        covariance(i, j) = own && !setup_->parameters[j].fixed
                               ? load_row(priors[P + covariance.at(i, j)], first, curves.count)
                               : Lanes(i == j ? parameter.spread * parameter.spread : 0.0F);
      }
    }
    state.prior_precision = Cholesky<P>(covariance).inverse();
    const float* discount = options_->discount;
    state.discount = discount != nullptr ? load_row(discount, first, curves.count) : 1.0F;
  }

  /// Begins at the best cell of part `part` of the grid, or at the prior's mean if there is none.
  [[gnu::flatten, gnu::noinline]] void start(Batch& batch, const RateGrid* grid, int part) const {
    State& state = batch.state;
    state.mean = state.prior_mean;
    if (grid != nullptr) {
      const RateGrid::Start best = grid->best(batch.samples.value.data(), part, options_->starts);
      typename Model::Sum sum;
      std::copy_n(best.rate.begin(), Model::kRates, sum.rate.begin());
      std::copy_n(best.amplitude.begin(), Model::kRates, sum.amplitude.begin());
      std::copy_n(best.share.begin(), Model::kMeasured, sum.share.begin());
      const Point guess = Definition::guess(sum);
      PETKIN_UNROLL for (int i = 0; i < P; ++i) {
        // A guess that is out of range gives NaN here, which clamp() takes to the low end.
        const Lanes reach = 3.0F * setup_->parameters[i].spread;
        state.mean[i] = clamp(to_unbounded(Model::scale(i), guess[i]), state.mean[i] - reach,
                              state.mean[i] + reach);
      }
    }
    state.step.fill(0.0F);
    state.steps = state.damping = state.gain = state.precision = 0.0F;
    state.length = 1.0F;
    state.determined = static_cast<float>(setup_->free_parameters);
    state.running = batch.samples.status == as_float(Status::kSound);
  }

  /// Tries one step in every running lane. Where it lowers the cost the lane moves there, takes
  /// its weights from the new curve and works out the next step; elsewhere the step shortens.
  [[gnu::flatten, gnu::noinline]] void iterate(Batch& batch) {
    State& state = batch.state;
    const Point trial = moved(state, state.length);
    const auto terms = Definition::terms(model_.duals(trial));
    const auto sum = values(terms);
    model_.look_up(sum, true);
    const auto [trial_squares, peak] = fit_curve(batch.samples, sum);

    const Lanes fall = state.precision * (state.squares - trial_squares) +
                       prior_cost(state, state.mean) - prior_cost(state, trial);
    const Lanes promised = state.gain * state.length * (2.0F - state.length);
    const Mask first = state.steps == 0.0F;
    const Mask moves = state.running & (first | (fall > -0.01F));
    // The lowest point of the parabola through the cost and slope here and the cost at the trial.
    const Lanes rise = max(2.0F * state.gain * state.length - fall, 1e-20F);
    const Lanes ideal = state.gain * state.length * state.length / rise;
    const Lanes shorter = clamp(ideal, 0.1F * state.length, 0.5F * state.length);
    const Lanes next_length =
        select(first | (fall > 0.5F * promised), min(2.0F * state.length, 1.0F),
               clamp(ideal, 0.3F * state.length, 1.0F));

    const Linearised local = linearise(batch.samples, terms, moves, peak);
    const Lanes precision = noise_precision(batch, local.squares, local.energy, state.determined);
    // In a narrow, curved valley a shortened step also shortens the way back to its floor.
    const Mask crawling = (state.steps >= kPatience) & (state.length < 0.5F);
    const Lanes eased = select(state.length == 1.0F, 0.3F * state.damping, state.damping);
    const Lanes damping = select(crawling, max(4.0F * state.damping, 1.0F), eased);
    const Newton newton = solve(state, trial, local, precision, damping);

    const auto keep = [&](Lanes& old, const Lanes& fresh) { old = select(moves, fresh, old); };
    Lanes longest = 1e-6F;
    PETKIN_UNROLL for (int i = 0; i < P; ++i) {
      keep(state.mean[i], trial[i]);
      keep(state.slope[i], newton.slope[i]);
      keep(state.step[i], newton.step[i]);
      longest = max(longest, abs(newton.step[i]));
    }
    PETKIN_UNROLL for (int i = 0; i < Symmetric<P>::kEntries; ++i) {
      keep(state.information.entries[i], local.information.entries[i]);
    }
    keep(state.squares, local.squares);
    keep(state.energy, local.energy);
    keep(state.precision, precision);
    keep(state.damping, damping);
    keep(state.determined, newton.determined);
    const Mask closing_in = moves & (state.length == 1.0F) & (longest < kShortStep) &
                            (newton.gain < kSettled) &
                            (newton.gain * newton.gain < kTolerance * state.gain);
    keep(state.gain, newton.gain);
    state.length = select(moves, min(select(crawling, 1.0F, next_length), kLongestStep / longest),
                          select(state.running, shorter, state.length));
    state.steps += select(state.running, 1.0F, 0.0F);
    state.running =
        state.running & (state.gain > kTolerance) & !closing_in & (state.steps < kMostSteps);
  }

  /// The posterior of the lanes that have stopped running.
  [[gnu::flatten, gnu::noinline]] Posterior finish(const Batch& batch) const {
    const State& state = batch.state;
    Posterior posterior;
    posterior.mean = moved(state, state.length);
    posterior.precision = noise_precision(batch, state.squares, state.energy, state.determined);
    const Cholesky<P> factor(total_precision(state, state.information, posterior.precision));
    posterior.covariance = factor.inverse();
    const Lanes determined = determined_by_data(state, posterior.covariance);
    posterior.degrees_of_freedom = batch.samples.count - determined;
    posterior.free_energy = free_energy(batch, posterior, factor.log_determinant(), determined);

    Mask at_limit = every_lane(false);
    PETKIN_UNROLL for (int i = 0; i < P; ++i) {
      const ParameterSetup& parameter = setup_->parameters[i];
      if (!parameter.fixed) at_limit = at_limit | (posterior.mean[i] >= parameter.high);
    }
    // A fit must explain more than three noise SDs' worth of the curve.
    const Mask signal = posterior.precision * (state.energy - state.squares) > 9.0F;
    // On a very clean curve a fit can end part of the way along a valley. If it follows the curve
    // to half a per cent, what is left to find is what the data hardly determine.
    const Mask settled = state.gain < kSettled;
    const Mask in_valley =
        (!settled) | (dot(state.slope, posterior.covariance * state.slope) > kLeftInValley);
    const Mask converged =
        (settled | (state.squares < 2.5e-5F * state.energy)) & is_finite(posterior.free_energy);
    Lanes status =
        select(at_limit | in_valley, as_float(Status::kPoorlyIdentified), as_float(Status::kSound));
    status = select(converged, status, as_float(Status::kNotConverged));
    // A curve far above its input has signal, which the fit could not reach.
    const Lanes unexplained = select(batch.samples.size > 10.0F, as_float(Status::kNotConverged),
                                     as_float(Status::kNoSignal));
    status = select(signal | !is_finite(state.energy), status, unexplained);
    posterior.status =
        select(batch.samples.status == as_float(Status::kSound), status, batch.samples.status);
    return posterior;
  }

  const Model& model() const { return model_; }

  PETKIN_INLINE static Lanes prior_cost(const State& state, const Point& point) {
    const Point offset = difference(point, state.prior_mean);
    return dot(offset, state.prior_precision * offset);
  }

 private:
  /// J'WJ, J'Wr, r'Wr and y'Wy.
  struct Linearised {
    Symmetric<P> information;
    Point score;
    Lanes squares;
    Lanes energy;
  };

  struct Newton {
    Point slope;
    Point step;
    Lanes gain;
    Lanes determined;
  };

  PETKIN_INLINE static Point difference(Point a, const Point& b) {
    PETKIN_UNROLL for (int i = 0; i < P; ++i) a[i] -= b[i];
    return a;
  }

  PETKIN_INLINE Point moved(const State& state, const Lanes& length) const {
    Point point;
    PETKIN_UNROLL for (int i = 0; i < P; ++i) {
      const ParameterSetup& parameter = setup_->parameters[i];
      point[i] = clamp(state.mean[i] + length * state.step[i], parameter.low, parameter.high);
    }
    return point;
  }

  /// Sets fitted_, and gives its sum of squares under the current weights, and its peak.
  PETKIN_INLINE std::array<Lanes, 2> fit_curve(const Samples& samples,
                                               const typename Model::Sum& sum) {
    const auto columns = model_.columns();
    const Lanes* value = samples.value.data();
    const Lanes* weight = samples.weight.data();
    Lanes* fitted = fitted_.data();
    Lanes squares = 0.0F;
    Lanes peak = 1e-3F * samples.size;
    for (Index k = 0, frames = setup_->frames; k < frames; ++k) {
      const Lanes activity = columns.at(sum, k);
      const Lanes residual = value[k] - activity;
      fitted[k] = activity;
      squares += weight[k] * residual * residual;
      peak = max(peak, activity);
    }
    return {squares, peak};
  }

  /// Reweights the lanes that move. The loop over frames sums products of the model's few columns;
  /// the chain rule then takes those sums to the parameters, outside the loop.
  template <class Terms>
  PETKIN_INLINE Linearised linearise(Samples& samples, const Terms& terms, const Mask& moves,
                                     const Lanes& peak) const {
    constexpr int R = Model::kRates;
    constexpr int N = 2 * R + Model::kMeasured;
    const auto columns = model_.columns();
    const Lanes floor = Noise::kFloor * peak;
    const Lanes* value = samples.value.data();
    const Lanes* counted = samples.counted.data();
    const Lanes* fitted = fitted_.data();
    const float* constant = noise_->constant.data();
    const float* proportional = noise_->proportional.data();
    Lanes* weights = samples.weight.data();

    Symmetric<N> products;
    Vector<N> scores;
    PETKIN_UNROLL for (Lanes& entry : products.entries) entry = 0.0F;
    PETKIN_UNROLL for (Lanes& entry : scores) entry = 0.0F;
    Lanes squares = 0.0F;
    Lanes energy = 0.0F;
    for (Index k = 0, frames = setup_->frames; k < frames; ++k) {
      const Lanes weight = counted[k] / (constant[k] + proportional[k] * max(fitted[k], floor));
      const Lanes residual = value[k] - fitted[k];
      squares += weight * residual * residual;
      energy += weight * value[k] * value[k];
      Vector<N> column;
      PETKIN_UNROLL for (int i = 0; i < N; ++i) {
        column[i] = i < R       ? columns.basis(i, k)
                    : i < 2 * R ? columns.slope(i - R, k)
                                : columns.measured(i - 2 * R, k);
        const Lanes weighted = weight * column[i];
        scores[i] += weighted * residual;
        PETKIN_UNROLL for (int j = 0; j <= i; ++j) products(i, j) += weighted * column[j];
      }
      weights[k] = select(moves, weight, weights[k]);
    }

    Linearised result;
    result.squares = squares;
    result.energy = energy;
    std::array<Vector<N>, P> chain;
    PETKIN_UNROLL for (int p = 0; p < P; ++p) {
      PETKIN_UNROLL for (int r = 0; r < R; ++r) {
        chain[p][r] = terms.amplitude[r].slope[p];
        chain[p][R + r] = terms.amplitude[r].value * terms.rate[r].slope[p];
      }
      PETKIN_UNROLL for (int c = 0; c < Model::kMeasured; ++c) {
        chain[p][2 * R + c] = terms.share[c].slope[p];
      }
      const Vector<N> mixed = products * chain[p];
      result.score[p] = dot(scores, chain[p]);
      PETKIN_UNROLL for (int q = 0; q <= p; ++q) result.information(p, q) = dot(mixed, chain[q]);
      // Two nearly equal rates cancel here. Their rounding error must not make the matrix
      // indefinite.
      PETKIN_UNROLL for (int r = 0; r < (R > 1 ? R : 0); ++r) {
        result.information(p, p) += 3e-7F * products(r, r) * chain[p][r] * chain[p][r];
      }
    }
    return result;
  }

  /// The fixed point of the Gamma update, which its plain form reaches only step by step.
  PETKIN_INLINE Lanes noise_precision(const Batch& batch, const Lanes& squares, const Lanes& energy,
                                      const Lanes& determined) const {
    return (batch.samples.count - determined) /
           (batch.state.discount * (kNoiseFloor * energy + squares));
  }

  PETKIN_INLINE static Symmetric<P> total_precision(const State& state, Symmetric<P> information,
                                                    const Lanes& precision) {
    PETKIN_UNROLL for (int i = 0; i < Symmetric<P>::kEntries; ++i) {
      information.entries[i] =
          precision * information.entries[i] + state.prior_precision.entries[i];
    }
    return information;
  }

  /// P - trace(covariance * prior precision). A fixed parameter adds nothing.
  PETKIN_INLINE Lanes determined_by_data(const State& state, const Symmetric<P>& covariance) const {
    Lanes count = static_cast<float>(P);
    PETKIN_UNROLL for (int i = 0; i < P; ++i) {
      PETKIN_UNROLL for (int j = 0; j <= i; ++j) {
        count -= (i == j ? 1.0F : 2.0F) * covariance(i, j) * state.prior_precision(i, j);
      }
    }
    return clamp(count, 0.0F, static_cast<float>(setup_->free_parameters));
  }

  PETKIN_INLINE Newton solve(const State& state, const Point& point, const Linearised& local,
                             const Lanes& precision, const Lanes& damping) const {
    Symmetric<P> curvature = total_precision(state, local.information, precision);
    Point slope = state.prior_precision * difference(state.prior_mean, point);
    PETKIN_UNROLL for (int i = 0; i < P; ++i) {
      slope[i] += precision * local.score[i];
      const ParameterSetup& parameter = setup_->parameters[i];
      const Mask held = ((point[i] >= parameter.high) & (slope[i] > 0.0F)) |
                        ((point[i] <= parameter.low) & (slope[i] < 0.0F));
      curvature(i, i) += select(held, 1e12F, damping);
      slope[i] = select(held, 0.0F, slope[i]);
    }
    const Cholesky<P> factor(curvature);
    const Point step = factor.solve(slope);
    return {slope, step, dot(step, slope), determined_by_data(state, factor.inverse())};
  }

  /// Equation 6, at the optimum for the noise precision. The infinite constant of its flat prior,
  /// the same for every model, is left out.
  PETKIN_INLINE Lanes free_energy(const Batch& batch, const Posterior& posterior,
                                  const Lanes& log_determinant, const Lanes& determined) const {
    constexpr float kLogTwoPi = 1.837877066F;
    const auto& [samples, state] = batch;
    // The sum of the log precisions of the frames, one logarithm for every three.
    const Lanes to_unit_size = posterior.precision * samples.size * samples.size * 1e-3F;
    Lanes log_precisions = samples.count * (std::log(1e3F) - kLogTwoPi);
    for (Index from = 0; from < setup_->frames; from += 3) {
      Lanes product = 1.0F;
      for (Index k = from; k < std::min(from + 3, setup_->frames); ++k) {
        product *= samples.weight[k] * to_unit_size + (1.0F - samples.counted[k]);
      }
      log_precisions += log(product);
    }
    const Lanes divergence = prior_cost(state, posterior.mean) - determined + log_determinant -
                             Cholesky<P>(state.prior_precision).log_determinant();
    // The Gamma terms, log Gamma(c) - c log c, by Stirling's series.
    const Lanes c = 0.5F * samples.count;
    const Lanes noise = 0.5F * (kLogTwoPi - log(c)) + 1.0F / (12.0F * c) - c;
    return 0.5F * (log_precisions - divergence) + noise;
  }

  const Setup* setup_;
  const ScaledNoise* noise_;
  const FitOptions* options_;
  Model model_;
  std::vector<Lanes> fitted_;
};

}  // namespace petkin
