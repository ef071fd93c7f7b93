#include "engine/speculation/drafter.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"
#include "base/stopwatch.h"

namespace spillway {
namespace {

// After this many batches without a draft, the memory for rollbacks goes back to the experts.
constexpr size_t kIdleBatches = 64;

}  // namespace

Drafter::Drafter(Engine& engine, KvCacheManager& kv_cache)
    : kv_cache_(kv_cache),
      fixed_depth_(engine.setup().options.draft),
      most_rows_(std::min(kDecodeRows, engine.setup().plan.prefill_chunk)) {
  sources_.push_back(std::make_unique<LookupSource>());
  sources_.push_back(std::make_unique<DraftHeadSource>(engine));
}

void Drafter::propose(std::span<BatchEntry> entries) {
  const auto is_new = [](const BatchEntry& entry) {
    return entry.request.computed() == entry.request.prompt_tokens;
  };
  if (std::ranges::any_of(entries, is_new)) {
    for (BatchCosts& costs : costs_ | std::views::values) costs.forget_plain();
  }
  BatchCosts& costs = costs_of(entries.size());
  size_t room = minus(most_rows_, entries.size());
  if (fixed_depth_ == 0 || room == 0 || (!fixed_depth_ && costs.needs_plain_batch())) return;

  if (!fixed_depth_) room = std::min(room, kv_cache_.affordable_rollbacks());
  std::vector<Proposal> proposals;
  proposals.reserve(entries.size());
  for (BatchEntry& entry : entries) {
    const size_t most =
        kv_cache_.room_for_draft(entry.request, std::min(fixed_depth_.value_or(room), room));
    proposals.push_back(choose_source(entry, most, costs));
  }
  const Depths chosen = choose_depths(proposals, room, costs);
  for (size_t i = 0; i < entries.size(); ++i) {
    BatchEntry& entry = entries[i];
    const size_t wanted = fixed_depth_ ? proposals[i].chances.size() : chosen.of_proposals[i];
    const size_t depth = kv_cache_.reserve_draft(entry, std::min(wanted, room));
    if (depth == 0) continue;
    room -= depth;
    const Stopwatch drafting;
    entry.draft.tokens = entry.draft.source->draft(entry.request, depth);
    if (proposals[i].runs_model) costs.observe_head(depth, drafting.seconds());
    entry.request.notify([&](Request& callbacks) { callbacks.on_draft(entry.draft.tokens); });
  }
}

// Sets the entry's source to the one that promises most, and returns its proposal.
Proposal Drafter::choose_source(BatchEntry& entry, size_t most, const BatchCosts& costs) {
  const auto speedup = [&](const Proposal& proposal) {
    return choose_depths({&proposal, 1}, most, costs).speedup;
  };
  Proposal best;
  for (const auto& source : sources_) {
    Proposal proposal = source->propose(entry.request, most);
    if (proposal.chances.empty()) continue;
    if (fixed_depth_ || best.chances.empty() || speedup(proposal) > speedup(best)) {
      best = std::move(proposal);
      entry.draft.source = source.get();
    }
  }
  return best;
}

void Drafter::observe(std::span<const BatchEntry> entries, double seconds) {
  for (const auto& source : sources_) source->observe(entries);
  size_t drafted = 0;
  for (const BatchEntry& entry : entries) {
    drafted += entry.draft.tokens.size();
    stats_.accepted += entry.draft.accepted;
  }
  stats_.passes += entries.size();
  stats_.drafted += drafted;
  costs_of(entries.size()).observe_batch(drafted, seconds);
  plain_batches_ = drafted == 0 ? plain_batches_ + 1 : 0;
  if (plain_batches_ == kIdleBatches) kv_cache_.free_rollbacks();
}

}  // namespace spillway
