#pragma once

#include <array>
#include <cstddef>

#include "engine/options.h"

namespace spillway {

// What guessed tokens add to the time of a step, as a share of a step without them. It is measured,
// and so follows the context's length and the tiers in which the further experts are found.
class StepCosts {
 public:
  // For steps that this many answers share.
  explicit StepCosts(size_t answers = 1);

  // Whether a step without guesses must be timed, for the others to be compared with.
  bool needs_plain_step() const { return plain_.weight < 1; }
  // For verifying this many.
  double of_rows(size_t guesses) const;
  // For the draft head to make one.
  double of_head() const;

  // For another context, in which a step may take much more time or much less.
  void forget_plain() { plain_ = {}; }
  void observe_step(size_t guesses, double seconds);
  void observe_head(size_t guesses, double seconds);

 private:
  struct Mean {
    double sum = 0;
    double weight = 0;

    void add(double value, double more) {
      sum += more * value;
      weight += more;
    }
    void fade(double factor) {
      sum *= factor;
      weight *= factor;
    }
    double value() const { return sum / weight; }
  };

  double prior_scale_;
  Mean plain_;  // in seconds
  Mean head_;
  std::array<Mean, kMaxDraft + 1> per_row_;  // by the number of guesses
};

}  // namespace spillway
