#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <unordered_map>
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

  // The next token's probabilities, up to a common factor. Valid until the next call.
  std::span<const float> weigh(std::span<const float> logits);
  // Counts `token` as part of the output.
  void accept(Token token) { ++occurrences_[token]; }
  // Until the next call.
  void free_buffers() {
    for (auto* buffer : {&scores_, &maxima_, &candidates_}) *buffer = std::vector<float>();
  }

 private:
  void apply_penalties();
  float find_maxima();
  void gather_candidates(float floor);
  void keep_top_k();
  void keep_top_p();

  SamplingOptions options_;
  std::mt19937_64 random_;
  std::unordered_map<Token, uint32_t> occurrences_;  // in the output; 0 if only in the prompt
  std::vector<float> scores_;                        // logits, then weights, padded to whole blocks
  std::vector<float> maxima_;                        // of each block of logits
  std::vector<float> candidates_;
};

}  // namespace spillway
