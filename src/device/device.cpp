#include "device/device.h"

#include <vector>

namespace spillway {

void Device::download_top_k(const float* from, size_t /*k*/, std::span<float> to,
                            FunctionRef<void()> meanwhile) {
  meanwhile();
  download(from, std::as_writable_bytes(to));
}

void Device::add_and_norm(Rows x, Rows y, float factor, const Norm& norm, Rows out) {
  add(x, y, factor);
  rms_norm(x, norm.weight, norm.epsilon, out);
}

void Device::rope_and_attend(const AttentionShape& shape, const AttentionInputs& inputs,
                             SequenceBatch sequences, Rows out) {
  const size_t size = shape.head_size;
  if (const auto& norm = inputs.query_norm) {
    rms_norm(inputs.query_heads, norm->weight, norm->epsilon, inputs.queries.heads(size));
  }
  if (const auto& norm = inputs.key_norm) {
    rms_norm(inputs.keys.heads(size), norm->weight, norm->epsilon, inputs.keys.heads(size));
  }
  rope(inputs.queries, inputs.rope, sequences);
  rope(inputs.keys, inputs.rope, sequences);
  attention(shape, inputs.queries, inputs.keys, inputs.values, sequences, out);
  if (inputs.gates.count > 0) gate(out.heads(size), inputs.gates, Activation::kSigmoid);
}

void Device::gated_delta(const GatedDelta& layer, SequenceBatch sequences, Rows out) {
  convolve(layer.inputs.qkv, layer.convolution, sequences);
  std::vector<SequenceRows> of_rule(sequences.begin(), sequences.end());
  for (SequenceRows& sequence : of_rule) sequence.state += layer.rule_state_at;
  delta_rule(layer.shape, layer.inputs, of_rule, out);

  // Neighbouring sequences share the calls.
  for (size_t next = 0; next < sequences.size();) {
    const size_t first = sequences[next].first_row;
    size_t end = first;
    while (next < sequences.size() && sequences[next].first_row == end) {
      end = sequences[next++].end_row();
    }
    const Rows rows = out.slice(first, end - first);
    const Rows heads = rows.heads(layer.shape.value_size);
    rms_norm(heads, layer.norm.weight, layer.norm.epsilon, heads);
    gate(rows, layer.gates.slice(first, rows.count), Activation::kSilu);
  }
}

}  // namespace spillway
