#pragma once

namespace spillway {

// The chance that some kind of draft token is accepted: a prior belief, and the evidence that has
// not faded.
class AcceptanceRate {
 public:
  explicit AcceptanceRate(double prior) : prior_(prior) {}

  double chance() const { return (right_ + kPriorWeight * prior_) / (tried_ + kPriorWeight); }
  void observe(bool right) {
    right_ += right ? 1 : 0;
    tried_ += 1;
  }
  // As time passes. Drafts that were given up come to look worth another try.
  void fade(double factor) {
    right_ *= factor;
    tried_ *= factor;
  }

 private:
  static constexpr double kPriorWeight = 2;

  double prior_;
  double right_ = 0;
  double tried_ = 0;
};

}  // namespace spillway
