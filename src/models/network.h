#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "models/layers/embedding.h"
#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// What a family builds: tokens go through these from top to bottom.
struct Network {
  Embedding embedding;
  std::vector<std::unique_ptr<Block>> blocks;
  RmsNorm final_norm;
  Linear head;
  size_t context;
};

// Builds the family that the config names.
Network build_network(Blueprint& plan);

}  // namespace spillway
