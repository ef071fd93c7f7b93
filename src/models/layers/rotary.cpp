#include "models/layers/rotary.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>

#include "base/error.h"

namespace spillway {
namespace {

constexpr float kTurn = 2 * std::numbers::pi_v<float>;

// transformers has moved these settings from the top level and rope_scaling to rope_parameters.
Name setting(const Config& config, const std::string& name, const std::string& gguf = "") {
  for (const char* section : {"rope_scaling/", "rope_parameters/"}) {
    if (config.has({section + name, ""})) return {section + name, gguf};
  }
  return {name, gguf};
}

// Stretches the context by slowing some pairs down.
struct Scaling {
  float factor = 1;
  float magnitude = 1;
  // How much of the slowing a pair gets, from 0 to 1.
  std::function<float(size_t pair, float frequency)> share = [](size_t, float) { return 1.0F; };
};

float original_context(const Config& config) {
  return config.number(
      setting(config, "original_max_position_embeddings", "rope.scaling.original_context_length"),
      config.number({"max_position_embeddings", "context_length"}));
}

Scaling llama3_scaling(const Config& config, float factor) {
  const float context = original_context(config);
  const float low = config.number(setting(config, "low_freq_factor"));
  const float high = config.number(setting(config, "high_freq_factor"));
  config.check(high > low, "high_freq_factor is not above low_freq_factor");
  return {factor, 1, [=](size_t /*pair*/, float frequency) {
            return std::clamp((high - context * frequency / kTurn) / (high - low), 0.0F, 1.0F);
          }};
}

Scaling yarn_scaling(const Config& config, float factor, float theta, size_t pairs) {
  if (config.has(setting(config, "mscale", "rope.scaling.yarn_log_multiplier"))) {
    config.refuse("YaRN with mscale");
  }
  const auto pair_that_turns = [&](float times) {
    return static_cast<float>(pairs) * std::log(original_context(config) / (times * kTurn)) /
           std::log(theta);
  };
  float low = pair_that_turns(
      config.number(setting(config, "beta_fast", "rope.scaling.yarn_beta_fast"), 32));
  float high = pair_that_turns(
      config.number(setting(config, "beta_slow", "rope.scaling.yarn_beta_slow"), 1));
  if (config.flag(setting(config, "truncate"), true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0F);
  const float span = std::max(std::min(high, static_cast<float>(2 * pairs - 1)) - low, 1e-3F);
  const float magnitude =
      config.number(setting(config, "attention_factor", "rope.scaling.yarn_attn_factor"),
                    1 + 0.1F * std::log(std::max(factor, 1.0F)));
  return {factor, magnitude, [=](size_t pair, float /*frequency*/) {
            return std::clamp((static_cast<float>(pair) - low) / span, 0.0F, 1.0F);
          }};
}

std::string scaling_type(const Config& config) {
  return config.text(setting(config, "rope_type", "rope.scaling.type"),
                     config.text(setting(config, "type"), "default"));
}

float scaling_factor(const Config& config) {
  return config.number(setting(config, "factor", "rope.scaling.factor"));
}

Scaling read_scaling(const Config& config, float theta, size_t pairs) {
  if (!has_rope_scaling(config)) return {};
  const std::string type = scaling_type(config);
  if (type == "linear") return {scaling_factor(config)};
  if (type == "llama3") return llama3_scaling(config, scaling_factor(config));
  if (type == "yarn") return yarn_scaling(config, scaling_factor(config), theta, pairs);
  config.refuse(fmt::format("RoPE scaling of type '{}'", type));
}

const Vector& declare_frequencies(Weights& weights, size_t pairs, float theta,
                                  const Scaling& scaling) {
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

Rotary::Rotary(BuildContext& build, size_t head_size, Rope::Pairing pairing) {
  const Config& config = build.config;
  const float share = std::min(config.number(setting(config, "partial_rotary_factor"), 1), 1.0F);
  const auto turned = static_cast<size_t>(static_cast<float>(head_size) * share + 1e-3F);
  const size_t pairs = config.size({"", "rope.dimension_count"}, turned, head_size) / 2;
  const float theta = rope_theta(config);
  const Scaling scaling = read_scaling(config, theta, pairs);
  rope_ = {nullptr, pairs, head_size, pairing, scaling.magnitude};
  frequencies_ = &declare_frequencies(build.weights, pairs, theta, scaling);
}

Rotary::Rotary(BuildContext& build, const Plain& plain)
    : rope_{nullptr, plain.size / 2, plain.size, Rope::Pairing::kAdjacent},
      frequencies_(&declare_frequencies(
          build.weights, rope_.pairs, plain.theta,
          plain.scaled ? read_scaling(build.config, plain.theta, rope_.pairs) : Scaling{})) {}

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

float rope_theta(const Config& config) {
  return config.number(setting(config, "rope_theta", "rope.freq_base"), 10000);
}

bool has_rope_scaling(const Config& config) {
  const std::string type = scaling_type(config);
  return type != "default" && type != "none";
}

size_t context_length(const Config& config) {
  const size_t stated = config.size({"max_position_embeddings", "context_length"});
  if (scaling_type(config) != "yarn") return stated;
  // Qwen's model cards turn YaRN on and leave the stated length as it was.
  const float stretched =
      std::min(scaling_factor(config) * original_context(config), float{Config::kMaxSize});
  return std::max(stated, static_cast<size_t>(stretched));
}

}  // namespace spillway
