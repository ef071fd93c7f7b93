#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <string>
#include <vector>

#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "formats/encoding.h"

namespace spillway::synth {

// Of a tensor's values, before any scale that another tensor holds.
struct Distribution {
  float mean = 0;
  float deviation = 0;

  bool operator==(const Distribution&) const = default;
};

struct RandomTensor {
  std::string name;
  std::vector<size_t> shape;  // in values, outermost first
  Encoding encoding = Encoding::kF32;
  Distribution values;

  uint64_t bytes() const {
    return encoded_bytes(encoding,
                         std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
  }
};

// All that there is to say about a synthetic checkpoint, short of its random bytes.
struct Recipe {
  Container container = Container::kSafetensors;
  Json config;  // config.json, or a GGUF's metadata
  std::vector<RandomTensor> tensors;
};

}  // namespace spillway::synth
