#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "device/rows.h"
#include "formats/matrix.h"

// What Device's operations take. Pointers are to device memory, and spans are in the host's.
namespace spillway {

struct Projection {
  const Matrix* weights;
  Rows out;                   // [tokens, weights->format.rows]
  bool precise = false;       // a matrix of floats must meet F32 inputs, as a router's does
  bool makes_logits = false;  // so nothing evens out its errors, and the CPU is precise here too
};

enum class Activation : uint8_t { kSigmoid, kSilu };

struct Rope {
  // Whether dimension i is rotated with i + pairs, or 2i with 2i + 1.
  enum class Pairing : uint8_t { kHalves, kAdjacent };

  const float* frequencies = nullptr;  // [pairs]
  size_t pairs = 0;                    // 2 * pairs dimensions of each head rotate
  size_t head_size = 0;
  Pairing pairing = Pairing::kHalves;
  float magnitude = 1;
  size_t first = 0;        // the dimensions before this one stay as they are
  size_t step = 1;         // positions from one row to the next
  bool backwards = false;  // undoes the rotation
};

inline constexpr size_t kPageTokens = 128;

// One layer's part of a sequence's KV cache: the same offset in each page.
struct KvPages {
  std::span<uint8_t* const> pages;
  size_t offset = 0;
};

// How attention stores keys and values. kFloat is F16, or F32 on a reference device.
enum class KvType : uint8_t { kFloat, kInt8 };

// Causal attention in which consecutive query heads share a key and value head.
struct AttentionShape {
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  float scale = 1;
  KvType kv = KvType::kFloat;
};

// What rms_norm takes.
struct Norm {
  const float* weight = nullptr;
  float epsilon = 0;
};

// Attention's inputs as their projections leave them. The operation uses them as its scratch.
struct AttentionInputs {
  Rows query_heads;  // a row for each head of each token; the start of `queries` unless normalised
  Rows queries;      // dense, like the next two
  Rows keys;
  Rows values;
  std::optional<Norm> query_norm;  // of each head; both or neither
  std::optional<Norm> key_norm;
  Rope rope;
  Rows
      gates;  // if it has rows, one like query_heads for each head, whose sigmoid scales the result
};

struct Convolution {
  const float* weights = nullptr;  // [taps, channels]; the last tap is the current token's
  size_t taps = 0;
};

struct DeltaRuleShape {
  // Whether value head j uses key head j / (value_heads / key_heads), or j % key_heads.
  enum class HeadOrder : uint8_t { kGrouped, kTiled };

  size_t key_heads = 0;
  size_t value_heads = 0;
  size_t key_size = 0;
  size_t value_size = 0;
  HeadOrder order = HeadOrder::kGrouped;

  constexpr size_t key_width() const { return key_heads * key_size; }
  constexpr size_t value_width() const { return value_heads * value_size; }
  constexpr size_t key_head_of(size_t value_head) const {
    return order == HeadOrder::kTiled ? value_head % key_heads
                                      : value_head / (value_heads / key_heads);
  }
};

// The rule uses these rows as its scratch.
struct DeltaRuleInputs {
  Rows qkv;                 // [tokens, queries | keys | values]
  Rows time_step;           // [tokens, value_heads]: decay = exp(rate * softplus(this + bias))
  Rows strength;            // [tokens, value_heads]: beta = sigmoid(this)
  const float* decay_rate;  // [value_heads], negative
  const float* time_bias;   // [value_heads]

  constexpr DeltaRuleInputs slice(size_t first, size_t rows) const {
    return {qkv.slice(first, rows), time_step.slice(first, rows), strength.slice(first, rows),
            decay_rate, time_bias};
  }
};

// All of a Gated DeltaNet layer between its projections. A sequence's state starts with the
// convolution's.
struct GatedDelta {
  Convolution convolution;  // of the rule's qkv
  DeltaRuleShape shape;
  DeltaRuleInputs inputs;
  size_t rule_state_at = 0;  // in floats
  Norm norm;                 // of each head's result
  Rows gates;                // whose SiLU then scales it
};

// Each token takes the experts with the highest score + bias, and weighs them by their scores.
struct RouterRule {
  enum class Score : uint8_t { kSoftmax, kSigmoid, kSqrtSoftplus };

  size_t top_k = 0;
  bool renormalize = true;  // the chosen scores are divided by their sum
  Score score = Score::kSoftmax;
  float scale = 1;              // of the weights
  const float* bias = nullptr;  // [experts], never with kSoftmax
  bool preset = false;  // the routes name their experts already; never with kSoftmax or a bias
};

// One token's use of one expert.
struct Route {
  uint32_t expert;
  uint32_t row;
  float weight;
};

inline constexpr float kNoLimit = std::numeric_limits<float>::infinity();

// down(silu(min(gate(x), limit)) * clamp(up(x), -limit, limit))
struct ExpertWeights {
  Matrix gate;
  Matrix up;
  Matrix down;
  float limit = kNoLimit;
};

struct ExpertJob {
  ExpertWeights weights;
  std::span<const Route> routes;
  Rows out;  // one row per route, not yet weighted
};

}  // namespace spillway
