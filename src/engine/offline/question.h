#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/token.h"

namespace spillway {

// A text, and the ways in which it might go on. None is empty, and each fits the context.
struct Question {
  using Choices = std::vector<std::vector<Token>>;

  static constexpr double kNegligible = 1e-3;

  std::vector<Token> context;
  std::shared_ptr<const Choices> choices;
  // Is given the log-likelihood of each choice.
  std::function<void(std::span<const double>)> on_scored;
  // How many of the last choices are optional. One of those that has several tokens scores minus
  // infinity if the first has under kNegligible of the best choice's likelihood.
  size_t optional = 0;

  std::span<const Token> prompt() const { return context; }
  size_t first_optional() const { return choices->size() - optional; }
};

}  // namespace spillway
