#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "device/cpu/activations.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/flush_to_zero.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/delta_rule.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

// The columns of a head's [key, value] state never meet, so it is kept as [key, kStrip] strips,
// each of which stays in the L1 cache while it takes in every token.
constexpr size_t kStripVectors = kStrip / kLanes;
using Strip = std::array<Floats, kStripVectors>;

// Normalises a token's queries and keys, and turns its two gates into decay and beta.
void prepare_token(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs, size_t token) {
  const float query_scale = 1 / std::sqrt(static_cast<float>(shape.key_size));
  for (size_t head = 0; head < 2 * shape.key_heads; ++head) {
    float* values = inputs.qkv.row(token) + head * shape.key_size;
    const float length = std::sqrt(sum_of_squares(values, shape.key_size) + 1e-6F);
    scale(values, (head < shape.key_heads ? query_scale : 1) / length, shape.key_size);
  }
  float* decay = inputs.time_step.row(token);
  float* beta = inputs.strength.row(token);
  for (size_t head = 0; head < shape.value_heads; ++head) {
    const float step = scalar::softplus(decay[head] + inputs.time_bias[head]);
    decay[head] = std::exp(inputs.decay_rate[head] * step);
    beta[head] = scalar::sigmoid(beta[head]);
  }
}

HWY_INLINE void prefetch(const float* values, size_t count) {
  for (size_t at = 0; at < count; at += 64 / sizeof(float)) __builtin_prefetch(values + at);
}

// state^T key
HWY_INLINE Strip recall(const float* state, const float* key, size_t key_size) {
  Strip sum;
  sum.fill(hn::Zero(kF32));
  for (size_t i = 0; i < key_size; ++i, state += kStrip) {
    HWY_UNROLL(8)
    for (size_t v = 0; v < kStripVectors; ++v) {
      sum[v] = hn::MulAdd(hn::Load(kF32, state + v * kLanes), splat(key[i]), sum[v]);
    }
  }
  return sum;
}

struct Recalled {
  Strip by_query;
  Strip by_next_key;
};

// state = decay * state + key (x) delta. Each sum waits on its last term, so recalling for the next
// token in the same pass costs little.
HWY_INLINE Recalled update(float* state, Floats decay, const float* key, const Strip& delta,
                           const float* query, const float* next_key, size_t key_size) {
  Recalled sums;
  HWY_UNROLL(8)
  for (size_t v = 0; v < kStripVectors; ++v) sums.by_query[v] = sums.by_next_key[v] = splat(0);
  for (size_t i = 0; i < key_size; ++i, state += kStrip) {
    const Floats k = splat(key[i]);
    const Floats q = splat(query[i]);
    const Floats next = splat(next_key[i]);
    HWY_UNROLL(8)
    for (size_t v = 0; v < kStripVectors; ++v) {
      const Floats cell = hn::MulAdd(k, delta[v], decay * hn::Load(kF32, state + v * kLanes));
      hn::Store(cell, kF32, state + v * kLanes);
      sums.by_query[v] = hn::MulAdd(cell, q, sums.by_query[v]);
      sums.by_next_key[v] = hn::MulAdd(cell, next, sums.by_next_key[v]);
    }
  }
  return sums;
}

void advance_strip(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs, size_t head,
                   size_t first_column, float* state, Rows out) {
  const size_t column = head * shape.value_size + first_column;
  const size_t width = std::min(kStrip, shape.value_size - first_column);
  const auto query_of = [&](size_t token) {
    return inputs.qkv.row(token) + shape.key_head_of(head) * shape.key_size;
  };
  const auto key_of = [&](size_t token) { return query_of(token) + shape.key_width(); };
  HWY_ALIGN std::array<float, kStrip> padded{};
  Strip recalled = recall(state, key_of(0), shape.key_size);
  for (size_t token = 0; token < out.count; ++token) {
    const size_t next = std::min(token + 1, out.count - 1);
    const Floats decay = splat(inputs.time_step.row(token)[head]);
    const Floats beta = splat(inputs.strength.row(token)[head]);

    std::copy_n(inputs.qkv.row(token) + 2 * shape.key_width() + column, width, padded.data());
    Strip delta;
    HWY_UNROLL(8)
    for (size_t v = 0; v < kStripVectors; ++v) {
      delta[v] = beta * hn::NegMulAdd(decay, recalled[v], hn::Load(kF32, &padded[v * kLanes]));
    }
    // A token's row is pages away from the last, where the hardware's prefetcher does not look.
    const size_t soon = std::min(token + 2, out.count - 1);
    prefetch(query_of(soon), shape.key_size);
    prefetch(key_of(soon), shape.key_size);
    prefetch(inputs.qkv.row(soon) + 2 * shape.key_width() + column, width);
    prefetch(out.row(soon) + column, width);

    const Recalled sums =
        update(state, decay, key_of(token), delta, query_of(token), key_of(next), shape.key_size);
    HWY_UNROLL(8)
    for (size_t v = 0; v < kStripVectors; ++v) {
      recalled[v] = sums.by_next_key[v];
      hn::Store(sums.by_query[v], kF32, &padded[v * kLanes]);
    }
    std::copy_n(padded.data(), width, out.row(token) + column);
  }
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(prepare_token);
HWY_EXPORT(advance_strip);

size_t CpuDevice::delta_rule_state_bytes(const DeltaRuleShape& shape) const {
  return shape.value_heads * shape.key_size * round_up(shape.value_size, kStrip) * sizeof(float);
}

void CpuDevice::delta_rule(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs,
                           SequenceBatch sequences, Rows out) {
  for_each_row(inputs.qkv, sequences, [&](const SequenceRows& /*sequence*/, size_t token) {
    [[maybe_unused]] const FlushToZero flushing;
    HWY_DYNAMIC_DISPATCH(prepare_token)(shape, inputs, token);
  });
  const size_t head_strips = ceil_div(shape.value_size, kStrip);
  const size_t strips = shape.value_heads * head_strips;
  pool_.run(sequences.size() * strips, [&](size_t task) {
    [[maybe_unused]] const FlushToZero flushing;  // decays can be tiny
    const SequenceRows& sequence = sequences[task / strips];
    const size_t strip = task % strips;
    HWY_DYNAMIC_DISPATCH(advance_strip)
    (shape, inputs.slice(sequence.first_row, sequence.count), strip / head_strips,
     strip % head_strips * kStrip, sequence.state + strip * shape.key_size * kStrip,
     sequence.of(out));
  });
}

}  // namespace spillway::cpu
#endif
