#pragma once

#include "support/temp_dir.h"

namespace spillway {

inline constexpr int kTinyVocabulary = 50;

// Writes a Qwen3.5 MoE with random weights: a DeltaNet layer, then an attention layer, so that it
// has both kinds of state, and a draft head.
void write_tiny_model(const TempDir& folder, size_t experts = 5);

}  // namespace spillway
