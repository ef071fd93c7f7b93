#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "base/token.h"

namespace spillway {

// The steps apply in transformers' order: penalties, temperature, top-k, top-p, min-p. Tokens that
// tie are kept or dropped together. The defaults leave the model's distribution as it is.
struct SamplingOptions {
  float repetition_penalty = 1;  // scales the logits of tokens in the prompt or the output
  float presence_penalty = 0;    // is subtracted from those in the output, once
  float frequency_penalty = 0;   // and this, for each time that they occur
  float temperature = 1;         // 0 takes the likeliest token
  size_t top_k = 0;              // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  std::optional<uint64_t> seed;

  // Throws Error naming the first option that is out of range.
  void validate() const;
};

// Chooses the tokens of one output. Equal seeds and logits give equal tokens on every platform.
class Sampler {
 public:
  Sampler(const SamplingOptions& options, std::span<const Token> prompt);

  // Draws a token and accepts it. Throws Error if a logit is NaN or +infinity.
  Token sample(std::span<const float> logits);
  // How many of the highest logits decide each of the next `tokens` samples. SIZE_MAX if all do.
  size_t needed_logits(size_t tokens) const;

  // The next token's probabilities, up to a common factor.
  std::vector<float> weigh(std::span<const float> logits);
  // Counts `token` as part of the output.
  void accept(Token token);
  // Until the next call.
  void free_buffers();

 private:
  struct Penalized {
    size_t token = 0;
    size_t count = 0;  // in the output; 0 if it is only in the prompt
  };

  void weigh_blocks(std::span<const float> logits);
  float penalize(float logit, size_t count) const;
  void read_block(std::span<const float> logits, size_t block, std::span<float> out) const;
  float find_maxima(std::span<const float> logits);
  float top_k_floor();
  void keep_blocks(std::span<const float> logits, float floor);
  void gather_candidates(float floor);
  void keep_top_p(size_t vocabulary);

  SamplingOptions options_;
  std::mt19937_64 random_;
  std::vector<Penalized> penalized_;  // in order of token
  std::vector<size_t> blocks_;        // of the logits: those that may have a weight, in order
  std::vector<float> scores_;         // those blocks' logits, and then their weights
  std::vector<float> maxima_;         // of each block of the logits, and then of the scores
  std::vector<float> candidates_;
};

}  // namespace spillway
