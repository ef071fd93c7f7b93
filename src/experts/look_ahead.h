#pragma once

#include <cstddef>

#include "experts/modes.h"

namespace spillway {

// Decides whether to guess a layer's experts. Guessing takes time, and a wrong guess holds up the
// disk, so some layers always go the other way, and the two ways' times per miss are compared.
class LookAheadJudge {
 public:
  explicit LookAheadJudge(LookAheadMode mode) : mode_(mode) {}

  bool should_guess();
  // `seconds` went on guessing, on starting reads and on waiting for them. A right guess is still
  // one of the `misses`.
  void observe(bool guessed, double seconds, size_t misses);

 private:
  struct Account {
    double seconds = 0;
    double misses = 0;
  };

  bool pays() const;

  LookAheadMode mode_;
  size_t turns_ = 0;
  Account with_;
  Account without_;
};

}  // namespace spillway
