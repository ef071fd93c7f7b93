#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/token.h"

namespace spillway {

// The log-probabilities that some logits, which must outlive it, stand for.
class LogSoftmax {
 public:
  explicit LogSoftmax(std::span<const float> logits) : logits_(logits) {
    const float top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    if (std::isnan(total)) {
      throw Error(
          "the model's output is not a number; its files may be damaged, so get them again");
    }
    normalizer_ = top + std::log(total);
  }

  double operator()(Token token) const { return logits_[token] - normalizer_; }

 private:
  std::span<const float> logits_;
  double normalizer_;
};

}  // namespace spillway
