#include "petkin/linear/spectrum.hpp"

#include <algorithm>
#include <cmath>

#include "petkin/linear/batch.hpp"
#include "petkin/linear/dictionary.hpp"
#include "petkin/support/curve_lanes.hpp"
#include "petkin/support/parallel.hpp"
#include "petkin/support/require.hpp"

namespace petkin {
namespace {

constexpr Index kChunk = 256;
constexpr int kMostPasses = 6;
/// In noise SDs: what an atom must explain to be chosen.
constexpr double kThreshold = 1;
/// In noise variances: what a compartment, with its two unknowns, must explain to count.
constexpr double kEvidence = 9;
/// As a share of the curve: misfit that the spacing of the rates alone can leave.
constexpr double kResolution = 1.5e-3;

/// Each compartment is two neighbouring atoms, whose mix stands for any rate near them.
struct Compartments {
  int count = 0;
  std::array<int, ActiveSet::kSlots> atom{};
};

struct Outcome {
  double value;
  ActiveSet::PerSlot slope;
};

struct Trial {
  Compartments compartments;
  double squares = HUGE_VAL;
};

struct Result {
  std::array<double, 3> estimate{};
  std::array<double, 2> variance{};
  double squares = 0;
  double energy = 0;
  int unknowns = 0;
  bool open_ended = false;
};

class Solver {
 public:
  Solver(const Spectrum& model, const Dictionary& dictionary, const SharedWeights& shared)
      : model_(model), dictionary_(dictionary), shared_(shared) {
    for (auto* vector : {&curve_, &weights_, &fitted_}) vector->resize(shared.frames);
  }

  Result fit(const Batch& batch, Index lane) {
    for (Index k = 0; k < shared_.frames; ++k) {
      curve_[k] =
          batch.value[k][lane] - (model_.offset.empty() ? 0 : model_.offset[k] * shared_.scale);
      weights_[k] = batch.counted[k][lane] * shared_.weight[k];
    }
    energy_ = curve_.cwiseAbs2().dot(weights_);
    counted_ = batch.degrees_of_freedom[lane];
    const double rough_level = pursue();
    const std::array pursued{outcome(0).value, outcome(1).value};
    measured_ =
        model_.reference || std::ranges::count(std::span(active_.atom).first(active_.size), 0) > 0;
    choose_order(rough_level);

    Result result{.squares = refit(found_), .energy = energy_, .unknowns = active_.size};
    const double level = noise_level(result.squares, active_.size);
    for (int q = 0; q < 2; ++q) {
      const auto [value, slope] = outcome(q);
      result.estimate[q] = value;
      // What the dropped atoms would have added stands for the doubt about the order.
      result.variance[q] = (value - pursued[q]) * (value - pursued[q]);
      for (int i = 0; i < active_.size; ++i) {
        result.variance[q] += level * slope[i] * slope.dot(active_.inverse.col(i));
      }
    }
    result.estimate[2] = found_.count;
    result.open_ended = found_.count > 0 && found_.atom[0] == 1 && place(0) < -0.25;
    return result;
  }

  void describe(std::span<Lanes> shape, Index lane) const {
    for (Lanes& row : shape) row[lane] = 0;
    const auto amount = [&](int slot) {
      return static_cast<float>(active_.coefficient[slot] * unit(slot));
    };
    if (measured_) shape[0][lane] = amount(2 * found_.count);
    for (int c = 0; c < found_.count; ++c) {
      shape[3 * c + 1][lane] = static_cast<float>(found_.atom[c] - 1);
      shape[3 * c + 2][lane] = amount(2 * c);
      shape[3 * c + 3][lane] = amount(2 * c + 1);
    }
  }

 private:
  /// From the coefficient of an atom of unit length to that of the basis.
  double unit(int slot) const { return dictionary_.scale[active_.atom[slot]] / shared_.scale; }

  int rates() const { return static_cast<int>(model_.rates.size()); }

  /// Where a compartment's rate lies: 0 at its slower atom and 1 at its faster one.
  double place(Index compartment) const {
    const double faster = active_.coefficient[2 * compartment + 1];
    return faster / (active_.coefficient[2 * compartment] + faster);
  }

  double unresolved() const { return kResolution * kResolution * energy_; }

  double noise_level(double squares, int unknowns) const {
    return (squares + unresolved()) / std::max(counted_ - unknowns, 1.0);
  }

  double squares() {
    dictionary_.combine(active_, active_.coefficient, fitted_);
    return (curve_ - fitted_).cwiseAbs2().dot(weights_);
  }

  /// Fits and measures the noise in turn until they agree. Returns the noise level.
  double pursue() {
    double level = 1e-3 * energy_ / counted_;
    for (int pass = 0; pass < kMostPasses; ++pass) {
      if (pass == 1) reweigh();
      const double threshold = kThreshold * std::sqrt(level);
      dictionary_.fit(curve_, weights_, threshold, !model_.reference, active_);
      active_.unshrink(threshold);
      const double assumed = level;
      level = noise_level(squares(), active_.size);
      if (pass > 0 && level < 2 * assumed && assumed < 2 * level) break;
    }
    return level;
  }

  /// Takes the weights from the fitted curve.
  void reweigh() {
    const double floor = Noise::kFloor * fitted_.maxCoeff();
    if (!(floor > 0)) return;
    for (Index k = 0; k < shared_.frames; ++k) {
      if (weights_[k] > 0) weights_[k] = 1 / shared_.variance[k].at(std::max(fitted_[k], floor));
    }
    weights_ *= energy_ / curve_.cwiseAbs2().dot(weights_);
  }

  /// VT and K1, or 1 + BPND and R1, with their derivatives in the active coefficients.
  Outcome outcome(int which) const {
    ActiveSet::PerSlot slope = ActiveSet::PerSlot::Zero();
    double tissue = 1 - model_.blood_volume;
    int measured = -1;
    for (int i = 0; i < active_.size; ++i) {
      if (active_.atom[i] == 0) {
        measured = i;
      } else if (which == 0 || !model_.reference) {
        slope[i] = unit(i) / (which == 0 ? model_.rates[active_.atom[i] - 1] : 1);
      }
    }
    if (measured >= 0 && model_.reference) slope[measured] = unit(measured);
    const bool blood = measured >= 0 && !model_.reference;
    if (blood) tissue -= unit(measured) * active_.coefficient[measured];
    slope /= tissue;
    const double value = slope.dot(active_.coefficient);
    if (blood) slope[measured] = unit(measured) * value / tissue;
    return {value, slope};
  }

  /// A compartment for each run of neighbouring atoms.
  Compartments gather() const {
    std::uint64_t chosen = 0;
    for (int i = 0; i < active_.size; ++i) chosen |= std::uint64_t{1} << active_.atom[i];
    Compartments found;
    const int last = rates();
    for (int j = 1; j <= last && 2 * found.count + 3 <= ActiveSet::kSlots; ++j) {
      if ((chosen >> j & 1) == 0) continue;
      found.atom[found.count++] = std::min(j, last - 1);
      j += 2;
    }
    return found;
  }

  /// Least squares, without a penalty. Returns the sum of squares.
  double refit(const Compartments& compartments) {
    std::array<int, ActiveSet::kSlots> atoms{};
    std::size_t size = 0;
    for (int c = 0; c < compartments.count; ++c) {
      atoms[size++] = compartments.atom[c];
      atoms[size++] = compartments.atom[c] + 1;
    }
    dictionary_.fit_exactly(curve_, weights_, std::span(atoms).first(size + (measured_ ? 1 : 0)),
                            active_);
    return squares();
  }

  /// Moves each compartment along the rates until its own lies between its two atoms.
  Trial settle(Compartments compartments) {
    double best = refit(compartments);
    for (int step = 0; step < 8; ++step) {
      Compartments moved = compartments;
      int lowest = 1;
      for (int c = 0; c < moved.count; ++c) {
        const int highest = rates() + 1 - 2 * (moved.count - c);
        const int wanted = moved.atom[c] + (place(c) > 1.25 ? 1 : 0) - (place(c) < -0.25 ? 1 : 0);
        moved.atom[c] = std::min(std::max(wanted, lowest), highest);
        lowest = moved.atom[c] + 2;
      }
      if (moved.atom == compartments.atom) break;
      compartments = moved;
      best = refit(compartments);
    }
    return {compartments, best};
  }

  /// The best fit with one compartment fewer.
  Trial without_one(const Compartments& compartments) {
    Trial best;
    for (int c = 0; c < compartments.count; ++c) {
      Compartments fewer = compartments;
      std::shift_left(fewer.atom.begin() + c, fewer.atom.end(), 1);
      --fewer.count;
      if (const Trial trial = settle(fewer); !(trial.squares >= best.squares)) best = trial;
    }
    return best;
  }

  /// The best fit with one more, in the middle of a range of rates that has none.
  Trial with_another(const Compartments& compartments) {
    Trial best;
    for (int c = 0; c <= compartments.count; ++c) {
      const int low = c == 0 ? 1 : compartments.atom[c - 1] + 2;
      const int high = c == compartments.count ? rates() - 1 : compartments.atom[c] - 2;
      if (high < low) continue;
      Compartments more = compartments;
      std::shift_right(more.atom.begin() + c, more.atom.end(), 1);
      more.atom[c] = (low + high) / 2;
      ++more.count;
      if (const Trial trial = settle(more); trial.squares < best.squares) best = trial;
    }
    return best;
  }

  /// Drops the compartments that the others can stand in for. With a reference input, compartments
  /// of opposite signs cost the pursuit so much that it can miss them, so those are looked for.
  void choose_order(double level) {
    Trial current = settle(gather());
    while (current.compartments.count > 0) {
      const Trial fewer = without_one(current.compartments);
      const bool needed = fewer.squares - current.squares > kEvidence * level + unresolved();
      if (needed && current.compartments.count <= Spectrum::kMostOrder) break;
      current = fewer;
    }
    while (model_.reference && current.compartments.count < 2) {
      const Trial more = with_another(current.compartments);
      const double left = noise_level(more.squares, 2 * more.compartments.count + 1);
      if (!(current.squares - more.squares > 2 * kEvidence * left + unresolved())) break;
      current = more;
    }
    found_ = current.compartments;
  }

  const Spectrum& model_;
  const Dictionary& dictionary_;
  const SharedWeights& shared_;
  ActiveSet active_;
  Compartments found_;
  Eigen::VectorXd curve_, weights_, fitted_;
  double energy_ = 0;
  double counted_ = 0;
  bool measured_ = false;
};

}  // namespace

void fit_spectrum(const Spectrum& model, const Weighting& weighting, const Curves& curves,
                  const Posteriors& out, Rows<float> shape, const Execution& execution) {
  const SharedWeights shared(weighting, curves.frames);
  require(model.rates.size() > 1 && model.rates[0] > 0 && std::ranges::is_sorted(model.rates),
          "the rates must be positive and increasing");
  require(std::ssize(model.basis) == (std::ssize(model.rates) + 1) * curves.frames &&
              (model.offset.empty() || std::ssize(model.offset) == curves.frames),
          "the basis and the offset need one value a frame");
  const Dictionary dictionary(model.basis,
                              std::vector<double>(shared.weight.begin(), shared.weight.end()));
  parallel_for(curves.count, kChunk, execution, [&](const Chunk& chunk) {
    Solver solver(model, dictionary, shared);
    Batch batch(shared, 0);
    for (Index first = chunk.begin; first < chunk.end; first += kLanes) {
      batch.load(curves, first);
      std::array<Lanes, 3> estimates{}, variances{};
      std::array<Lanes, Spectrum::kShapeRows> shapes{};
      Lanes squares = 0.0F, energy = 0.0F, open_ended = 0.0F;
      for (Index lane = 0; lane < std::min<Index>(kLanes, chunk.end - first); ++lane) {
        if (batch.status[lane] != as_float(Status::kSound)) continue;
        const Result result = solver.fit(batch, lane);
        solver.describe(shapes, lane);
        for (int q = 0; q < 3; ++q) estimates[q][lane] = static_cast<float>(result.estimate[q]);
        for (int q = 0; q < 2; ++q) variances[q][lane] = static_cast<float>(result.variance[q]);
        squares[lane] = static_cast<float>(result.squares);
        energy[lane] = static_cast<float>(result.energy);
        open_ended[lane] = result.open_ended ? 1 : 0;
        batch.degrees_of_freedom[lane] -= static_cast<float>(result.unknowns);
      }
      batch.flag(batch.degrees_of_freedom < 1.0F, Status::kNotConverged);
      batch.noise_level(squares, 1.0F, energy);
      batch.judge(estimates[0], variances[0]);
      batch.flag(open_ended > 0.0F, Status::kPoorlyIdentified);
      if (model.reference) estimates[0] -= 1.0F;
      batch.conclude(out);
      for (int q = 0; q < 3; ++q) batch.write(q, estimates[q], variances[q], out);
      for (Index row = 0; shape && row < Spectrum::kShapeRows; ++row) {
        store_row(shapes[row], shape[row], first, chunk.end);
      }
      chunk.checkpoint();
    }
  });
}

}  // namespace petkin
