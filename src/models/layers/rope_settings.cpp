#include "models/layers/rope_settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "base/error.h"

namespace spillway {
namespace {

constexpr float kTurn = 2 * std::numbers::pi_v<float>;

// transformers has moved the settings from the top level and the first of these to the second.
constexpr std::array kSections{"rope_scaling", "rope_parameters"};

struct Reader {
  const Config& config;
  std::string layer_type;  // empty unless the settings are nested

  Name key(const std::string& name, const std::string& gguf = "") const {
    for (const char* section : kSections) {
      std::string path =
          fmt::format("{}/{}{}{}", section, layer_type, layer_type.empty() ? "" : "/", name);
      if (config.has({path, ""})) return {std::move(path), gguf};
    }
    return {name, gguf};
  }

  float factor() const {
    if (!config.is_gguf()) return config.number(key("factor"));
    // The second is the older key. In either, 0 means no scaling.
    for (const char* name : {"rope.scaling.factor", "rope.scale_linear"}) {
      if (const Json* value = config.find({"", name})) {
        return *value == 0 ? 1 : config.number({"", name});
      }
    }
    return 1;
  }

  std::string type() const {
    const Name stated = config.has(key("type")) && !config.has(key("rope_type"))
                            ? key("type")
                            : key("rope_type", "rope.scaling.type");
    if (config.is_gguf()) {
      const std::string name = config.text(stated, "linear");
      return name == "none" || (name == "linear" && factor() == 1) ? "default" : name;
    }
    if (!config.has(stated) && config.number(key("factor"), 1) != 1) {
      config.refuse("a RoPE factor with no rope_type", "add the type, or remove the factor");
    }
    const std::string name = config.text(stated, "default");
    return name == "none" ? "default" : name;
  }

  float original_context() const {
    // transformers lets one at the top level override the one among RoPE's settings.
    const Name top{"original_max_position_embeddings", "rope.scaling.original_context_length"};
    return config.number(layer_type.empty() && config.has(top) ? top : key(top.safetensors),
                         config.number({"max_position_embeddings", "context_length"}));
  }
};

RopeScaling llama3_scaling(const Reader& rope) {
  const Config& config = rope.config;
  const float context = rope.original_context();
  const float low = config.number(rope.key("low_freq_factor"));
  const float high = config.number(rope.key("high_freq_factor"));
  config.check(high > low, "high_freq_factor is not above low_freq_factor");
  return {rope.factor(), 1, [=](size_t /*pair*/, float frequency) {
            return std::clamp((high - context * frequency / kTurn) / (high - low), 0.0F, 1.0F);
          }};
}

float yarn_magnitude(const Reader& rope, bool magnifies) {
  const Config& config = rope.config;
  const Json* mscale = config.find(rope.key("mscale", "rope.scaling.yarn_log_multiplier"));
  if (mscale && *mscale != 0) config.refuse("YaRN with mscale");
  const float usual = magnifies ? 1 + 0.1F * std::log(std::max(rope.factor(), 1.0F)) : 1;
  // config.json's factor replaces the usual one, and a GGUF's multiplies it. But the converter
  // copies the first into the second, where a config only spells out the usual one.
  const float multiplier = config.number({"", "rope.scaling.yarn_attn_factor"}, 1);
  const bool is_copy = std::abs(multiplier - usual) < 1e-3F;
  return config.number(rope.key("attention_factor"), usual) * (is_copy ? 1 : multiplier);
}

RopeScaling yarn_scaling(const Reader& rope, float theta, size_t pairs, bool magnifies) {
  const Config& config = rope.config;
  // llama.cpp writes -1 for "not set".
  const Json* mix = config.find({"", "rope.scaling.yarn_ext_factor"});
  if (mix && *mix != 1 && *mix != -1) config.refuse("YaRN with yarn_ext_factor");

  const auto pair_that_turns = [&](float times) {
    return static_cast<float>(pairs) * std::log(rope.original_context() / (times * kTurn)) /
           std::log(theta);
  };
  float low =
      pair_that_turns(config.number(rope.key("beta_fast", "rope.scaling.yarn_beta_fast"), 32));
  float high =
      pair_that_turns(config.number(rope.key("beta_slow", "rope.scaling.yarn_beta_slow"), 1));
  if (config.flag(rope.key("truncate", "rope.scaling.yarn_truncate"), true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0F);
  const float span = std::max(std::min(high, static_cast<float>(2 * pairs - 1)) - low, 1e-3F);
  return {rope.factor(), yarn_magnitude(rope, magnifies), [=](size_t pair, float /*frequency*/) {
            return std::clamp((static_cast<float>(pair) - low) / span, 0.0F, 1.0F);
          }};
}

}  // namespace

RopeSettings::RopeSettings(const Config& config, const std::string& layer_type) : config_(config) {
  for (const char* section : kSections) {
    const Json* settings = config.find({section, ""});
    if (!settings || std::ranges::none_of(*settings, &Json::is_object)) continue;
    if (layer_type.empty() || !settings->contains(layer_type)) {
      config.refuse(fmt::format("{} by layer type", section));
    }
    layer_type_ = layer_type;
  }
}

float RopeSettings::theta() const {
  return config_.number(Reader{config_, layer_type_}.key("rope_theta", "rope.freq_base"), 10000);
}

std::optional<float> RopeSettings::partial_factor() const {
  const Name key = Reader{config_, layer_type_}.key("partial_rotary_factor");
  if (!config_.has(key)) return std::nullopt;
  return std::min(config_.number(key), 1.0F);
}

bool RopeSettings::is_scaled() const { return Reader{config_, layer_type_}.type() != "default"; }

RopeScaling RopeSettings::scaling(float theta, size_t pairs, bool yarn_magnifies) const {
  const Reader rope{config_, layer_type_};
  const std::string type = rope.type();
  RopeScaling scaling;
  if (type == "linear") {
    scaling.factor = rope.factor();
  } else if (type == "llama3" && !config_.is_gguf()) {
    scaling = llama3_scaling(rope);
  } else if (type == "yarn") {
    scaling = yarn_scaling(rope, theta, pairs, yarn_magnifies);
  } else if (type != "default") {
    config_.refuse(fmt::format("RoPE scaling of type '{}'", type));
  }
  scaling.magnitude *= config_.number({"", "rope.scaling.attn_factor"}, 1);
  return scaling;
}

size_t context_length(const Config& config) {
  const Reader rope{config, ""};
  const size_t stated = config.size({"max_position_embeddings", "context_length"});
  if (rope.type() != "yarn") return stated;
  // Qwen's model cards turn YaRN on and leave the stated length as it was.
  const float stretched =
      std::min(rope.factor() * rope.original_context(), float{Config::kMaxSize});
  return std::max(stated, static_cast<size_t>(stretched));
}

}  // namespace spillway
