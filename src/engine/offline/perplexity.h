#pragma once

#include <functional>
#include <span>

#include "base/progress.h"
#include "engine/engine.h"

namespace spillway {

using LogitSink = std::function<void(std::span<const float> logits)>;

// The perplexity of every token but the first; NaN if there is only one. `sink`, which may be
// empty, gets each token's logits in order. `progress` counts tokens.
double score(Engine& engine, std::span<const Token> tokens, const LogitSink& sink,
             const Progress& progress);

}  // namespace spillway
