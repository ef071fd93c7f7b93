#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "models/config.h"

namespace spillway {

// Stretches the context by slowing some pairs down.
struct RopeScaling {
  float factor = 1;
  float magnitude = 1;  // multiplies the dimensions that rotate
  // How much of the slowing a pair gets, from 0 to 1.
  std::function<float(size_t pair, float frequency)> share = [](size_t, float) { return 1.0F; };
};

// What a config says of rotary positions, as transformers and llama.cpp read it.
class RopeSettings {
 public:
  // config.json may hold a set of them for each type of layer. That is refused unless one is for
  // `layer_type`.
  explicit RopeSettings(const Config& config, const std::string& layer_type = "");

  // Whether they are this type of layer's own.
  bool is_nested() const { return !layer_type_.empty(); }
  float theta() const;
  // The share of a head that rotates, if config.json gives it.
  std::optional<float> partial_factor() const;
  bool is_scaled() const;
  // `yarn_magnifies` is false for a family whose YaRN only slows pairs down, unless told otherwise.
  RopeScaling scaling(float theta, size_t pairs, bool yarn_magnifies = true) const;

 private:
  const Config& config_;
  std::string layer_type_;
};

// The most tokens in a sequence: what the config says, or as many as YaRN stretches it to.
size_t context_length(const Config& config);

}  // namespace spillway
