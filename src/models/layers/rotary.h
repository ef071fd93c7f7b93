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

}  // namespace spillway
