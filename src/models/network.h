#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "models/layers/embedding.h"
#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// What a family builds: tokens go through these from top to bottom.
struct Network {
  struct Head {
    RmsNorm norm;
    Linear linear;
  };

  Embedding embedding;
  std::vector<std::unique_ptr<Block>> blocks;  // of the layers that were asked for
  std::optional<Head> head;
  size_t layers;  // of the whole model
  size_t context;
};

// Builds the family that the config names.
Network build_network(Blueprint& plan);

}  // namespace spillway
