#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/memory/kv_cache_manager.h"
#include "engine/speculation/draft_source.h"
#include "engine/speculation/draft_stats.h"

namespace spillway {

// Speculative decoding: it drafts how answers go on, so that one batch verifies several tokens of
// each. A draft token is accepted only if it is the very token that the request then samples, so
// no answer changes, whatever the sampler.
class Drafter {
 public:
  Drafter(Engine& engine, KvCacheManager& kv_cache);

  // Before a batch that only decodes.
  void propose(std::span<BatchEntry> entries);
  // After that batch, which took `seconds`.
  void observe(std::span<const BatchEntry> entries, double seconds);

  const DraftStats& stats() const { return stats_; }

 private:
  Proposal choose_source(BatchEntry& entry, size_t most, const BatchCosts& costs);
  BatchCosts& costs_of(size_t answers) {
    return costs_.try_emplace(answers, answers).first->second;
  }

  KvCacheManager& kv_cache_;
  std::optional<size_t> fixed_depth_;
  size_t most_rows_;
  std::vector<std::unique_ptr<DraftSource>> sources_;  // a fixed depth prefers the later ones
  std::map<size_t, BatchCosts> costs_;                 // by the number of answers in the batch
  size_t plain_batches_ = 0;                           // in a row
  DraftStats stats_;
};

}  // namespace spillway
