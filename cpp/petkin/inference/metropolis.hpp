// Adaptive random-walk Metropolis-Hastings (after Haario et al. 2001), written once for every
// model. The noise level is integrated out. Proposals adapt during the burn-in only, so the draws
// come from a true Markov chain.
#pragma once

#include <utility>

#include "petkin/inference/chain_statistics.hpp"
#include "petkin/inference/scheduler.hpp"
#include "petkin/support/random.hpp"

namespace petkin {

/// Holds scratch space, so each thread has its own.
template <class Definition>
class alignas(128) Metropolis {
 public:
  /// Above the first R-hat a fit is poorly identified; above the second, in every main outcome, it
  /// has failed.
  static constexpr float kDoubtfulRHat = 1.1F;
  static constexpr float kFailedRHat = 1.5F;

  Metropolis(const Job& job, const SamplerOptions& options, const Chains& chains)
      : job_(&job),
        options_(&options),
        chains_(&chains),
        solver_(job.setup, job.noise, job.options),
        model_(job.setup),
        batch_(job.setup.frames),
        draws_(Q * options.draws()),
        scratch_(options.draws()) {}

  /// A chunk is one batch of lanes.
  void operator()(const Chunk& chunk) {
    Summary<Definition> summary(model_, start(chunk.begin));
    const Columns columns = Columns::from(chunk.begin, chunk.end);
    const Lanes acceptance =
        any(has_estimates(summary.posterior.status)) ? walk(chunk, summary.posterior) : Lanes(0.0F);
    summarise(summary, columns, acceptance);
    summary.write(columns, job_->noise, job_->out);
  }

 private:
  using Solver = Variational<Definition>;
  using Posterior = typename Solver::Posterior;
  static constexpr int P = Summary<Definition>::P;
  static constexpr int Q = Summary<Definition>::Q;
  using Point = Vector<P>;
  static constexpr Index kBlock = 100;
  static constexpr float kAimedAcceptance = 0.28F;

  struct Walker {
    Point point;
    Lanes squares;
    Lanes prior_cost;
    /// The lower Cholesky factor of the proposal's covariance.
    Symmetric<P> factor;
    Lanes accepted;
  };

  /// The best variational fit, whose weights stay in batch_.
  Posterior start(Index first) {
    auto trial = batch_;
    solver_.load(trial, job_->curves, first);
    Lanes best = 0.0F;
    for (int part = 0; part < std::max(job_->options.starts, 1); ++part) {
      solver_.start(trial, job_->grid, part);
      while (any(trial.state.running)) solver_.iterate(trial);
      const Posterior fitted = solver_.finish(trial);
      const Lanes score = select(has_estimates(fitted.status), fitted.free_energy, -HUGE_VALF);
      for (Index lane = 0; lane < kLanes; ++lane) {
        if (part > 0 && score[lane] <= best[lane]) continue;
        batch_.copy_lane(lane, trial, lane);
        best[lane] = score[lane];
      }
    }
    return solver_.finish(batch_);
  }

  /// Fills draws_, and gives the fraction of steps accepted after the burn-in.
  Lanes walk(const Chunk& chunk, const Posterior& start) {
    std::array<Index, kLanes> streams;
    for (Index lane = 0; lane < kLanes; ++lane) {
      const Index curve = std::min(chunk.begin + lane, chunk.end - 1);
      streams[lane] = options_->streams != nullptr ? options_->streams[curve] : curve;
    }
    RandomSteps<P> random({options_->seed, streams});
    Walker walker{start.mean, HUGE_VALF, 0.0F, {}, 0.0F};
    burn_in(walker, random, start, chunk);
    walker.accepted = 0.0F;
    const Index count = options_->draws();
    for (Index draw = 0; draw < count; ++draw) {
      for (Index i = 0; i < options_->thin; ++i) step(walker, random);
      record(walker.point, draw);
      if (draw % 16 == 0) chunk.checkpoint();
    }
    return walker.accepted / static_cast<float>(count * options_->thin);
  }

  [[gnu::flatten, gnu::noinline]] void record(const Point& point, Index draw) {
    const Point parameters = model_.natural(point);
    const auto derived = Definition::derived(parameters);
    const Index count = std::ssize(scratch_);
    PETKIN_UNROLL for (int q = 0; q < Q; ++q) draws_[q * count + draw] =
        q < P ? parameters[q] : derived[q - P];
  }

  /// The proposal begins as the variational covariance and gives way to the chain's own.
  void burn_in(Walker& walker, RandomSteps<P>& random, const Posterior& start, const Chunk& chunk) {
    constexpr float kStartWorth = 3 * kBlock;
    Point total;
    total.fill(0.0F);
    Symmetric<P> products = start.covariance;
    for (Lanes& entry : products.entries) entry *= kStartWorth;
    float seen = kStartWorth;
    Lanes reach = 2.0F / std::sqrt(static_cast<float>(std::max(job_->setup.free_parameters, 1)));
    aim(walker, total, products, seen, reach);
    for (Index done = 0; done < options_->burn_in; done += kBlock) {
      const Index steps = std::min(kBlock, options_->burn_in - done);
      walker.accepted = 0.0F;
      for (Index s = 0; s < steps; ++s) {
        step(walker, random);
        Point offset;
        PETKIN_UNROLL for (int i = 0; i < P; ++i) {
          offset[i] = walker.point[i] - start.mean[i];
          total[i] += offset[i];
          PETKIN_UNROLL for (int j = 0; j <= i; ++j) products(i, j) += offset[i] * offset[j];
        }
      }
      seen += static_cast<float>(steps);
      const Lanes excess = walker.accepted - kAimedAcceptance * static_cast<float>(steps);
      reach *= exp(excess * (4.0F / kBlock * std::sqrt(kBlock / seen)));
      aim(walker, total, products, seen, reach);
      chunk.checkpoint();
    }
  }

  [[gnu::noinline]] void aim(Walker& walker, const Point& total, Symmetric<P> products, float seen,
                             const Lanes& reach) const {
    for (int i = 0; i < P; ++i) {
      for (int j = 0; j <= i; ++j) products(i, j) -= total[i] * total[j] / seen;
    }
    const Cholesky<P> factor(products);
    for (int j = 0; j < P; ++j) {
      // A uniform deviate has the variance 1/12.
      const Lanes length = reach * sqrt(12.0F / seen / factor.inverse_pivot(j));
      for (int i = j; i < P; ++i) {
        const bool fixed = job_->setup.parameters[i].fixed;
        walker.factor(i, j) = fixed ? 0.0F : i == j ? length : length * factor.lower(i, j);
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] void step(Walker& walker, RandomSteps<P>& random) {
    const auto& luck = random.next();
    Point proposal = walker.point;
    Mask allowed = every_lane(true);
    PETKIN_UNROLL for (int j = 0; j < P; ++j) {
      const ParameterSetup& parameter = job_->setup.parameters[j];
      if (parameter.fixed) continue;
      PETKIN_UNROLL for (int i = j; i < P; ++i) proposal[i] +=
          walker.factor(i, j) * luck.deviate[j];
      allowed = allowed & (proposal[j] >= parameter.low) & (proposal[j] <= parameter.high);
    }
    // The posterior is squares^(-frames / 2) exp(-prior cost / 2). Solving the test for the squares
    // lets the processor work out the threshold while it evaluates the model.
    const Lanes prior_cost = Solver::prior_cost(batch_.state, proposal);
    const Lanes slack = walker.prior_cost - prior_cost - 2.0F * luck.log_uniform;
    const Lanes threshold =
        walker.squares * exp(slack * (batch_.state.discount / batch_.samples.count));
    const Lanes squares = sum_of_squares(proposal);
    const Mask accept = allowed & (squares < threshold);
    PETKIN_UNROLL for (int i = 0; i < P; ++i) {
      walker.point[i] = select(accept, proposal[i], walker.point[i]);
    }
    walker.squares = select(accept, squares, walker.squares);
    walker.prior_cost = select(accept, prior_cost, walker.prior_cost);
    walker.accepted += select(accept, 1.0F, 0.0F);
  }

  PETKIN_INLINE Lanes sum_of_squares(const Point& point) {
    const auto sum = Definition::terms(model_.natural(point));
    model_.look_up(sum, false);
    const auto columns = model_.columns();
    const Lanes* value = batch_.samples.value.data();
    const Lanes* weight = batch_.samples.weight.data();
    // Two totals take turns, so that no addition waits for the last.
    Lanes squares = Solver::kNoiseFloor * batch_.state.energy;
    Lanes other = 0.0F;
    for (Index k = 0, frames = job_->setup.frames; k < frames; ++k) {
      const Lanes residual = value[k] - columns.at(sum, k);
      squares = std::exchange(other, squares + weight[k] * residual * residual);
    }
    return squares + other;
  }

  void summarise(Summary<Definition>& summary, const Columns& columns, const Lanes& acceptance) {
    const Index count = options_->draws();
    Lanes& status = summary.posterior.status;
    // The chain's own width replaces the variational verdict, unless the fit is at a limit.
    status = solver_.finish(batch_).status;
    columns.store(unless_failed(status, acceptance), chains_->acceptance);
    Mask stuck = every_lane(true);
    Lanes worst = 1.0F;
    for (int q = 0; q < Q; ++q) {
      const Scale scale = summary.quantity(q).scale;
      unbound(scale, {&draws_[q * count], scratch_.size()}, scratch_.data());
      const Lanes width = standard_deviation(scratch_);
      summary.doubt(width > summary.quantity(q).widest);
      const Mixing mixing = measure_mixing(scratch_);
      worst = max(worst, mixing.r_hat);
      if (std::isfinite(summary.quantity(q).widest))
        stuck = stuck & ((mixing.r_hat > kFailedRHat) | (width == 0.0F));
      columns.store(unless_failed(status, mixing.effective_size), chains_->effective_size.row(q));
      columns.store(unless_failed(status, mixing.r_hat), chains_->r_hat.row(q));
    }
    summary.doubt(worst > kDoubtfulRHat);
    stuck = (stuck & (worst > kFailedRHat)) | (acceptance == 0.0F);
    status = select(has_estimates(status) & stuck, as_float(Status::kNotConverged), status);

    for (int q = 0; q < Q; ++q) {
      const std::span draws(&draws_[q * count], count);
      for (Index i = 0; chains_->draws && i < count; ++i) {
        columns.store(unless_failed(status, draws[i]), chains_->draws[q * count + i]);
      }
      summary.sd[q] = standard_deviation(draws);
      const auto levels = quantiles(draws);
      summary.estimate[q] = levels[Chains::kQuantiles / 2];
      for (Index i = 0; i < Chains::kQuantiles; ++i) {
        columns.store(unless_failed(status, levels[i]),
                      chains_->quantiles.row(q * Chains::kQuantiles + i));
      }
    }
  }

  const Job* job_;
  const SamplerOptions* options_;
  const Chains* chains_;
  Solver solver_;
  Forward<Definition> model_;
  typename Solver::Batch batch_;
  std::vector<Lanes> draws_;  // [quantity][draw], in natural units
  std::vector<Lanes> scratch_;
};

}  // namespace petkin
