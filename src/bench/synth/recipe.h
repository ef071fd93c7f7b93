#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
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

// Whole numbers below `limit`, none of them twice in a row of the tensor.
struct Ids {
  size_t limit = 0;
  size_t bytes_each = 0;
};

// Which tensors are left as holes, which take no room on a disk and read as zeros.
enum class Holes : uint8_t { kNone, kExperts, kMatrices };

struct RandomTensor {
  std::string name;
  std::vector<size_t> shape;  // in values, outermost first
  Encoding encoding = Encoding::kF32;
  Distribution values;
  std::optional<Holes> hole_from;  // the least setting that leaves it a hole
  std::optional<Ids> ids;          // in place of `encoding` and `values`

  bool is_hole(Holes holes) const { return hole_from && holes >= *hole_from; }
  uint64_t bytes() const {
    const size_t count = std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies());
    return ids ? count * ids->bytes_each : encoded_bytes(encoding, count);
  }
};

struct Shard {
  std::vector<RandomTensor> tensors;
  std::string name;    // if empty, the usual one
  std::string header;  // if not empty, it has put the tensors in this order already
};

struct TextFile {
  std::string name;
  std::string text;
};

// All that there is to say about a synthetic checkpoint, short of its random bytes.
struct Recipe {
  Container container = Container::kSafetensors;
  Json config;  // config.json, or a GGUF's metadata
  std::vector<Shard> shards;
  std::vector<TextFile> texts;
  bool needs_index = true;  // if it is safetensors
  bool to_pack = false;     // what is written is not this, but what `spillway pack` makes of it

  bool is_folder() const { return container != Container::kGguf || shards.size() > 1; }
  size_t tensor_count() const {
    size_t count = 0;
    for (const Shard& shard : shards) count += shard.tensors.size();
    return count;
  }
};

}  // namespace spillway::synth
