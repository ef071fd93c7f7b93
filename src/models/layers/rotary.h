#pragma once

#include <cstddef>

#include "models/layers/layer.h"

namespace spillway {

// Rotary positions as the config describes them: plain, linear, Llama 3's or YaRN.
class Rotary {
 public:
  Rotary(Blueprint& plan, size_t head_size, Rope::Pairing pairing);

  void apply(Device& device, Rows x, size_t position) const;

 private:
  Rope rope_;
  const Vector* frequencies_;
};

// The most tokens in a sequence: what the config says, or as many as YaRN stretches it to.
size_t context_length(const Config& config);

}  // namespace spillway
