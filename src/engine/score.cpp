#include "engine/score.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace spillway {
namespace {

double surprise(std::span<const float> logits, Token token) {
  const float top = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  if (std::isnan(total)) {
    throw Error("the model's output is not a number; its files may be damaged, so get them again");
  }
  return std::log(total) + top - logits[token];
}

}  // namespace

double score(Engine& engine, std::span<const Token> tokens, const LogitSink& sink,
             const Progress& progress) {
  Sequence sequence = engine.new_sequence();
  const StepItem item{&sequence, tokens, tokens.size()};
  double total = 0;
  const auto on_logits = [&](size_t /*item*/, size_t index, std::span<const float> logits) {
    if (index + 1 < tokens.size()) total += surprise(logits, tokens[index + 1]);
    if (sink) sink(logits);
  };
  const auto report = [&](double share) {
    if (progress) progress(std::lround(share * static_cast<double>(tokens.size())), tokens.size());
    return true;
  };
  engine.run_in_chunks({{&item, 1}, on_logits, report});
  return tokens.size() < 2 ? NAN : std::exp(total / static_cast<double>(tokens.size() - 1));
}

}  // namespace spillway
