#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "models/layers/block.h"
#include "models/layers/draft_input.h"
#include "models/layers/embedding.h"
#include "models/layers/final_norm.h"
#include "models/layers/linear.h"

namespace spillway {

// What a family builds: tokens go through these from top to bottom.
struct Network {
  struct Head {
    FinalNorm norm;
    Linear linear;
  };

  // One more layer, which predicts the token after next through the same embedding and head. Its
  // mixer must allow the state of the few positions around a sequence's end to be written again.
  struct DraftHead {
    std::unique_ptr<DraftInput> entry;
    std::unique_ptr<Block> mixer;
    std::unique_ptr<Block> feed_forward;
    FinalNorm norm;
  };

  Embedding embedding;
  // A mixer and a feed-forward block for each of the layers that were asked for.
  std::vector<std::unique_ptr<Block>> blocks;
  std::optional<Head> head;
  bool stores_draft_head = false;
  std::optional<DraftHead> draft_head;  // if it was also asked for
  size_t layers;                        // of the whole model
  size_t context;
  std::string caveat;  // what a user should know of this checkpoint
};

// Builds the family that the config names.
Network build_network(BuildContext& build);

}  // namespace spillway
