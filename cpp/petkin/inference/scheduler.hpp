// Keeps the lanes of the variational solver busy. Most curves converge in a few steps and some take
// many, so the last few of each batch are moved to a batch of their own and finished together.
#pragma once

#include "petkin/inference/summary.hpp"
#include "petkin/support/parallel.hpp"

namespace petkin {

/// What every thread of one fit shares.
struct Job {
  const Setup& setup;
  const ScaledNoise& noise;
  /// Null to start from the prior's mean.
  const RateGrid* grid;
  const Curves& curves;
  const FitOptions& options;
  const Posteriors& out;
};

/// Holds scratch space, so each thread has its own.
template <class Definition>
class alignas(128) Scheduler {
 public:
  explicit Scheduler(const Job& job)
      : job_(&job),
        solver_(job.setup, job.noise, job.options),
        fresh_(job.setup.frames),
        slow_(job.setup.frames) {}

  void operator()(const Chunk& chunk) {
    for (part_ = 0; part_ < std::max(job_->options.starts, 1); ++part_) {
      waiting_ = Columns::from(0, 0);
      for (Index first = chunk.begin; first < chunk.end; first += kLanes) {
        solver_.load(fresh_, job_->curves, first);
        solver_.start(fresh_, job_->grid, part_);
        run(fresh_, kStragglers);
        const Columns columns = Columns::from(first, chunk.end);
        write(fresh_, columns);
        if (any(fresh_.state.running)) set_aside(columns);
      }
      finish_slow(0);
      chunk.checkpoint();
    }
  }

 private:
  using Batch = typename Variational<Definition>::Batch;
  static constexpr float kStragglers = 4;

  void run(Batch& batch, float may_be_left) {
    while (sum(select(batch.state.running, 1.0F, 0.0F)) > may_be_left || unstarted(batch)) {
      solver_.iterate(batch);
    }
  }

  static bool unstarted(const Batch& batch) {
    return any(batch.state.running & (batch.state.steps == 0.0F));
  }

  void set_aside(const Columns& columns) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      if (!fresh_.state.running[lane] || columns.curve[lane] == Columns::kEmpty) continue;
      if (std::ranges::count(waiting_.curve, Columns::kEmpty) == 0) finish_slow(kStragglers);
      const auto free = std::ranges::find(waiting_.curve, Columns::kEmpty);
      *free = columns.curve[lane];
      slow_.copy_lane(free - waiting_.curve.begin(), fresh_, lane);
    }
  }

  void finish_slow(float may_be_left) {
    if (!any(slow_.state.running)) return;
    run(slow_, may_be_left);
    write(slow_, waiting_);
    for (Index lane = 0; lane < kLanes; ++lane) {
      if (!slow_.state.running[lane]) waiting_.curve[lane] = Columns::kEmpty;
    }
  }

  /// The first start writes every lane, as stragglers will write theirs again. A later start
  /// writes only the finished fits that beat what is there.
  void write(const Batch& batch, Columns columns) const {
    const Summary<Definition> summary(solver_.model(), solver_.finish(batch));
    if (part_ > 0) {
      const Mask usable = has_estimates(summary.posterior.status) & !batch.state.running;
      columns.adjacent = false;
      for (Index lane = 0; lane < kLanes; ++lane) {
        Index& curve = columns.curve[lane];
        if (curve == Columns::kEmpty) continue;
        const bool worse = summary.posterior.free_energy[lane] <= job_->out.free_energy[curve];
        if (worse || !usable[lane]) curve = Columns::kEmpty;
      }
    }
    summary.write(columns, job_->noise, job_->out);
  }

  const Job* job_;
  Variational<Definition> solver_;
  Batch fresh_;
  Batch slow_;
  Columns waiting_{};
  int part_ = 0;
};

}  // namespace petkin
