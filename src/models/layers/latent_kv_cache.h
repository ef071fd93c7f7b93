#pragma once

#include <cstddef>

#include "models/layers/sublayer.h"

namespace spillway {

// A KV cache with an entry for each token, or for each block of tokens within a page.
class LatentKvCache {
 public:
  // A token reads the entries of at most `reach` others.
  LatentKvCache(BuildContext& build, size_t width, size_t tokens_per_entry,
                size_t reach = StateLayout::kAllTokens)
      : layout_{width, kPageTokens / tokens_per_entry, tokens_per_entry},
        region_(build.state.add_kv_cache(layout_.per_page * width * value_bytes(build), reach)) {}

  // Of each value of an entry, wherever that is kept.
  static size_t value_bytes(const BuildContext& build) {
    if (build.kv == KvType::kInt8) {
      build.config.refuse("--kv int8 for a model with latent KV (MLA)", "leave out --kv");
    }
    return build.device.latent_value_bytes();
  }

  const LatentKvLayout& layout() const { return layout_; }
  StateRegion region() const { return region_; }
  LatentKvTable table(const Segment& segment) const {
    return {layout_, segment.sequence->kv_pages(region_)};
  }

  // Stores the entries that a segment completes.
  void append(Device& device, const Segment& segment, Rows entries) const {
    device.store_latent_kv(entries, table(segment), segment.position / layout_.tokens_per_entry);
  }

 private:
  LatentKvLayout layout_;
  StateRegion region_;
};

}  // namespace spillway
