#pragma once

#include <cstddef>

#include "models/layers/layer.h"

namespace spillway {

// Paged state with an entry for each token, or for each block of tokens within a page.
class EntryStore {
 public:
  // A token reads the entries of at most `reach` others.
  EntryStore(Blueprint& plan, size_t width, size_t tokens_per_entry,
             size_t reach = StateLayout::kAllTokens)
      : layout_{{}, width, kPageTokens / tokens_per_entry, tokens_per_entry},
        region_(plan.state.add_paged(layout_.per_page * width * plan.device.entry_value_bytes(),
                                     reach)) {}

  EntryTable table(const Segment& segment) const {
    EntryTable table = layout_;
    table.state = segment.sequence->paged(region_);
    return table;
  }

  // Stores the entries that a segment completes.
  void append(Device& device, const Segment& segment, Rows entries) const {
    device.store_entries(entries, table(segment), segment.position / layout_.tokens_per_entry);
  }

 private:
  EntryTable layout_;
  StateRegion region_;
};

}  // namespace spillway
