#include "experts/look_ahead.h"

#include <initializer_list>

namespace spillway {
namespace {

// Counted in layers. The periods are primes, so that the trials visit every layer of a model.
constexpr size_t kOpeningTurns = 256;
constexpr size_t kOpeningPeriod = 3;
constexpr size_t kTrialPeriod = 29;
// The CPU also spends time on the reads of wrong guesses, which is not seen here.
constexpr double kLeastSaving = 0.05;
constexpr double kDecay = 1 - 1.0 / 2048;

}  // namespace

bool LookAheadJudge::should_guess() {
  if (mode_ != LookAheadMode::kAuto) return mode_ == LookAheadMode::kOn;
  ++turns_;
  const bool is_trial = turns_ % (turns_ < kOpeningTurns ? kOpeningPeriod : kTrialPeriod) == 0;
  return pays() != is_trial;
}

void LookAheadJudge::observe(bool guessed, double seconds, size_t misses) {
  for (Account* account : {&with_, &without_}) {
    account->seconds *= kDecay;
    account->misses *= kDecay;
  }
  Account& account = guessed ? with_ : without_;
  account.seconds += seconds;
  account.misses += static_cast<double>(misses);
}

bool LookAheadJudge::pays() const {
  return with_.seconds * without_.misses < (1 - kLeastSaving) * without_.seconds * with_.misses;
}

}  // namespace spillway
