#pragma once

#include <cstddef>
#include <map>

namespace spillway {

// What draft tokens add to the time of a batch, as a share of a batch without them. It is measured,
// and so follows the context's length and the tiers in which the further experts are found.
class BatchCosts {
 public:
  static constexpr double kLeastRowCost = 0.01;

  // For batches that this many answers share.
  explicit BatchCosts(size_t answers = 1);

  // Whether a batch without draft tokens must be timed, for the others to be compared with.
  bool needs_plain_batch() const { return plain_.weight < 1; }
  // For verifying this many.
  double of_rows(size_t drafted) const;
  // For the draft head to make one.
  double of_head() const;

  // For another context, in which a batch may take much more time or much less.
  void forget_plain() { plain_ = {}; }
  void observe_batch(size_t drafted, double seconds);
  void observe_head(size_t drafted, double seconds);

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
  std::map<size_t, Mean> per_row_;  // by the number of draft tokens
};

}  // namespace spillway
