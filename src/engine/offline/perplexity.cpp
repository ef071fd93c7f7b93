#include "engine/offline/perplexity.h"

#include <cmath>

#include "engine/log_softmax.h"

namespace spillway {

double score(Engine& engine, std::span<const Token> tokens, const LogitSink& sink,
             const Progress& progress) {
  Sequence sequence = engine.new_sequence();
  const BatchItem item{&sequence, tokens, tokens.size()};
  double total = 0;
  const auto on_logits = [&](size_t /*item*/, size_t index, std::span<const float> logits) {
    if (index + 1 < tokens.size()) total -= LogSoftmax(logits)(tokens[index + 1]);
    if (sink) sink(logits);
  };
  const auto report = [&](ModelPart /*part*/, double share) {
    if (progress) progress(std::lround(share * static_cast<double>(tokens.size())), tokens.size());
  };
  engine.run_in_chunks(item, on_logits, report);
  return tokens.size() < 2 ? NAN : std::exp(total / static_cast<double>(tokens.size() - 1));
}

}  // namespace spillway
