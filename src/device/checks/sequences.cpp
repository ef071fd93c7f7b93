#include <cmath>

#include "device/checks/checks.h"

namespace spillway::checks {
namespace {

Results try_attention(Trial& trial, const AttentionShape& shape, size_t tokens) {
  const Rows queries = trial.uniform(tokens, shape.heads * shape.head_size);
  const Rows keys = trial.uniform(tokens, shape.kv_heads * shape.head_size);
  const Rows values = trial.uniform(tokens, keys.width);
  const Rows out = trial.filled(tokens, queries.width, NAN);
  const std::vector<uint8_t*> pages =
      trial.pages(ceil_div(tokens, kPageTokens), trial.device.attention_page_bytes(shape));
  in_steps(tokens, [&](size_t first, size_t count) {
    trial.device.attention(shape, queries.slice(first, count), keys.slice(first, count),
                           values.slice(first, count), one_sequence(count, first, {pages}),
                           out.slice(first, count));
  });
  return trial.fetch(out);
}

// With Qwen3.5's layout, in which each head's query is followed by its gate.
Results try_rope_and_attend(Trial& trial, const AttentionShape& shape, size_t tokens) {
  const size_t size = shape.head_size;
  const Rows projected = trial.uniform(tokens, 2 * shape.heads * size);
  const Rows queries = trial.filled(tokens, shape.heads * size, NAN);
  const Rows keys = trial.uniform(tokens, shape.kv_heads * size);
  const Rows values = trial.uniform(tokens, keys.width);
  const Norm query_norm{trial.uniform(1, size).data, 1e-6F};
  const Norm key_norm{trial.uniform(1, size).data, 1e-6F};
  const Rope rope{trial.uniform(1, size / 8, 0, 1).data, size / 8, size};
  const Rows out = trial.filled(tokens, queries.width, NAN);
  const std::vector<uint8_t*> pages = trial.pages(1, trial.device.attention_page_bytes(shape));
  in_steps(tokens, [&](size_t first, size_t count) {
    const Rows heads = projected.slice(first, count).heads(2 * size);
    trial.device.rope_and_attend(
        shape,
        {heads.columns(0, size), queries.slice(first, count), keys.slice(first, count),
         values.slice(first, count), query_norm, key_norm, rope, heads.columns(size, size)},
        one_sequence(count, first, {pages}), out.slice(first, count));
  });
  return trial.fetch(out);
}

Results try_convolve(Trial& trial) {
  constexpr size_t kTaps = 4;
  const Rows x = trial.uniform(140, 128);
  const Convolution convolution{trial.uniform(kTaps, x.width).data, kTaps};
  float* tail = trial.uniform(kTaps - 1, x.width).data;
  in_steps(x.count, [&](size_t first, size_t count) {
    trial.device.convolve(x.slice(first, count), convolution, one_sequence(count, tail));
  });
  return trial.fetch(x);
}

Results try_delta_rule(Trial& trial) {
  constexpr size_t kTokens = 40;
  const DeltaRuleShape shape{1, 2, 128, 128};
  const Rows qkv = trial.uniform(kTokens, 2 * shape.key_width() + shape.value_width());
  const Rows time_step = trial.uniform(kTokens, shape.value_heads);
  const Rows strength = trial.uniform(kTokens, shape.value_heads);
  const float* rate = trial.uniform(1, shape.value_heads, -0.1F, 0).data;
  const float* bias = trial.uniform(1, shape.value_heads).data;
  float* state =
      trial.filled(1, trial.device.delta_rule_state_bytes(shape) / sizeof(float), 0).data;
  const Rows out = trial.filled(kTokens, shape.value_width(), NAN);
  const DeltaRuleInputs inputs{qkv, time_step, strength, rate, bias};
  in_steps(kTokens, [&](size_t first, size_t count) {
    trial.device.delta_rule(shape, inputs.slice(first, count), one_sequence(count, state),
                            out.slice(first, count));
  });
  return trial.fetch(out);
}

// More sequences than fit in a kernel's arguments, of 1 to 3 rows each.
std::vector<SequenceRows> many_sequences() {
  std::vector<SequenceRows> sequences{{0, 1}};
  while (sequences.size() < 20)
    sequences.push_back({sequences.back().end_row(), 1 + sequences.size() % 3});
  return sequences;
}

Results try_batched_attention(Trial& trial) {
  const AttentionShape shape{4, 1, 64, 0.12F};
  std::vector<SequenceRows> sequences = many_sequences();
  const std::vector<uint8_t*> pages =
      trial.pages(sequences.size(), trial.device.attention_page_bytes(shape));
  for (size_t i = 0; i < sequences.size(); ++i) sequences[i].pages = {{&pages[i], 1}};
  const Rows out = trial.filled(sequences.back().end_row(), shape.heads * shape.head_size, NAN);
  for (size_t step = 0; step < 2; ++step) {
    const Rows queries = trial.uniform(out.count, out.width);
    const Rows keys = trial.uniform(out.count, shape.head_size);
    trial.device.attention(shape, queries, keys, trial.uniform(out.count, keys.width), sequences,
                           out);
    for (SequenceRows& sequence : sequences) sequence.position = sequence.end_position();
  }
  return trial.fetch(out);
}

Results try_batched_recurrence(Trial& trial) {
  const DeltaRuleShape shape{1, 1, 32, 32};
  std::vector<SequenceRows> sequences = many_sequences();
  const Rows out = trial.filled(sequences.back().end_row(), shape.value_width(), NAN);
  const Rows qkv = trial.uniform(out.count, 2 * shape.key_width() + shape.value_width());
  for (SequenceRows& sequence : sequences) sequence.state = trial.uniform(1, qkv.width).data;
  trial.device.convolve(qkv, {trial.uniform(2, qkv.width).data, 2}, sequences);

  const size_t state_floats = trial.device.delta_rule_state_bytes(shape) / sizeof(float);
  for (SequenceRows& sequence : sequences) sequence.state = trial.filled(1, state_floats, 0).data;
  trial.device.delta_rule(shape,
                          {qkv, trial.uniform(out.count, 1), trial.uniform(out.count, 1),
                           trial.uniform(1, 1, -0.1F, 0).data, trial.uniform(1, 1).data},
                          sequences, out);
  return trial.fetch(out);
}

}  // namespace

std::vector<Check> sequence_checks() {
  std::vector<Check> checks = {
      {"convolve", kF32Tolerance, try_convolve},
      {"delta_rule", kF32Tolerance, try_delta_rule},
  };
  struct Context {
    AttentionShape shape;
    size_t tokens;
  };
  for (const auto& [shape, tokens] : {Context{{2, 1, 256, 0.06F}, 136},
                                      {{8, 1, 128, 0.09F}, 24},
                                      {{4, 2, 64, 0.12F}, 72},
                                      {{2, 1, 512, 0.04F}, 40}}) {
    checks.push_back({fmt::format("attention with heads of {}", shape.head_size), kF16Tolerance,
                      [=](Trial& trial) { return try_attention(trial, shape, tokens); }});
  }
  for (const size_t size : {64, 128, 256, 264}) {
    const AttentionShape shape{2, 1, size, 0.06F, KvType::kInt8};
    checks.push_back({fmt::format("attention to int8 with heads of {}", size), kF16Tolerance,
                      [=](Trial& trial) { return try_attention(trial, shape, 36); }});
  }
  for (const AttentionShape shape : {AttentionShape{2, 1, 256, 0.06F}, {1, 1, 264, 0.06F}}) {
    checks.push_back({fmt::format("rope_and_attend with heads of {}", shape.head_size),
                      kF16Tolerance,
                      [=](Trial& trial) { return try_rope_and_attend(trial, shape, 35); }});
  }
  checks.push_back({"attention of many sequences", kF16Tolerance, try_batched_attention});
  checks.push_back(
      {"convolve and delta_rule of many sequences", kF32Tolerance, try_batched_recurrence});
  return checks;
}

}  // namespace spillway::checks
