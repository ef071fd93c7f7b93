#include "models/layers/rotary.h"

#include <cmath>

#include "base/error.h"

namespace spillway {
namespace {

const Vector& declare_frequencies(Weights& weights, size_t pairs, float theta,
                                  const RopeScaling& scaling) {
  // A GGUF holds Llama 3's scaling as a divisor for each pair.
  const Name divisors{"", "rope_freqs.weight"};
  const bool divided = weights.contains(divisors);
  const auto fill = [=](std::span<float> values) {
    for (size_t pair = 0; pair < pairs; ++pair) {
      const float base = 1 / std::pow(theta, static_cast<float>(pair) / static_cast<float>(pairs));
      const float scaled = std::lerp(base, base / scaling.factor, scaling.share(pair, base));
      values[pair] = divided ? scaled / values[pair] : scaled;
    }
  };
  return divided ? weights.vector(divisors, pairs, fill) : weights.constant(pairs, fill);
}

}  // namespace

Rotary::Rotary(BuildContext& build, size_t head_size, Rope::Pairing pairing,
               std::optional<float> partial) {
  const Config& config = build.config;
  const RopeSettings settings(config);
  const float share = settings.partial_factor().value_or(partial.value_or(1));
  if (!partial && share != 1) config.refuse("partial_rotary_factor in this family");
  const auto turned = static_cast<size_t>(static_cast<float>(head_size) * share + 1e-3F);
  const size_t pairs =
      config.size({"", "rope.dimension_count"}, config.is_gguf() ? head_size : turned, head_size) /
      2;
  const float theta = settings.theta();
  const RopeScaling scaling = settings.scaling(theta, pairs);
  rope_ = {nullptr, pairs, head_size, pairing, scaling.magnitude};
  frequencies_ = &declare_frequencies(build.weights, pairs, theta, scaling);
}

Rotary::Rotary(BuildContext& build, const Plain& plain)
    : rope_{nullptr, plain.size / 2, plain.size, Rope::Pairing::kAdjacent},
      frequencies_(&declare_frequencies(build.weights, rope_.pairs, plain.theta, plain.scaling)) {
  if (plain.scaling.magnitude != 1) build.config.refuse("a RoPE attention factor in this family");
}

Rotary Rotary::within(size_t head_size, size_t first) const {
  Rotary moved = *this;
  moved.rope_.head_size = head_size;
  moved.rope_.first = first;
  return moved;
}

Rope Rotary::loaded() const {
  Rope rope = rope_;
  rope.frequencies = frequencies_->data;
  return rope;
}

void Rotary::apply(Device& device, Rows x, SequenceBatch sequences) const {
  device.rope(x, loaded(), sequences);
}

void Rotary::undo(Device& device, Rows x, SequenceBatch sequences) const {
  Rope rope = loaded();
  rope.backwards = true;
  device.rope(x, rope, sequences);
}

void Rotary::apply_to_blocks(Device& device, Rows x, size_t position, size_t block) const {
  Rope rope = loaded();
  rope.step = block;
  device.rope(x, rope, one_sequence(x.count, round_down(position, block)));
}

}  // namespace spillway
