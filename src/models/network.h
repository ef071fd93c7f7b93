#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "models/layers/embedding.h"
#include "models/layers/hyper_connection.h"
#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// What a family builds: tokens go through these from top to bottom.
struct Network {
  struct Head {
    RmsNorm norm;
    Linear linear;
    std::optional<HyperConnection> streams;  // merges them, if the residual has several
  };

  Embedding embedding;
  std::vector<std::unique_ptr<Block>> blocks;  // of the layers that were asked for
  std::optional<Head> head;
  size_t layers;  // of the whole model
  size_t context;
  std::string caveat;  // what a user should know of this checkpoint
};

// Builds the family that the config names.
Network build_network(Blueprint& plan);

}  // namespace spillway
