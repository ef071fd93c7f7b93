#pragma once

#include <cstddef>

#include "models/layers/latent_kv_cache.h"
#include "models/layers/linear.h"
#include "models/layers/rotary.h"

namespace spillway {

// The part of sparse attention that chooses which entries a token attends to, from a small key for
// each. The layer that owns it makes the keys.
class Indexer {
 public:
  struct Spec {
    size_t heads = 0;
    size_t width = 0;  // of a key
    size_t top_k = 0;
    size_t tokens_per_key = 1;
    bool rounded = false;  // queries and keys go through a Hadamard transform and FP4

    static Spec read(const Config& config);
  };

  static constexpr size_t kRoundingGroup = 32;

  // Its queries come from the attention's own latent ones, which are `query_rank` wide.
  Indexer(BuildContext& build, const Name& module, const Spec& spec, const Rotary& rotary,
          size_t query_rank, Scratch& scratch);

  // Takes the keys that a segment completes, and changes them.
  void append(Device& device, const Segment& segment, Rows keys) const;
  // Fills the rows of `chosen` whose tokens see too many keys to take them all.
  void choose(const Tile& tile, Rows x, Rows latent_queries, Rows chosen) const;

 private:
  void round(Device& device, Rows vectors) const;

  Spec spec_;
  Rotary rotary_;
  Linear query_proj_;
  Linear weights_proj_;
  LatentKvCache keys_;
  Temporary queries_;
  Temporary head_weights_;
};

}  // namespace spillway
