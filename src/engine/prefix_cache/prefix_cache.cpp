#include "engine/prefix_cache/prefix_cache.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace spillway {
namespace {

// Computing this many tokens takes about as long as reading a snapshot.
constexpr size_t kWorthReading = 64;
// What memory adds to a snapshot that is also on disk.
constexpr double kScoreIfSaved = 1.0 / 64;
// So that a retry or a side request does not thin what its conversation still wants.
constexpr size_t kPassesBeforeThinning = 3;
constexpr size_t kPassesOverDivergence = 16;
// What has changed once, such as a clock, may next change a few tokens earlier.
constexpr size_t kDivergenceMargin = 32;
constexpr size_t kCloseToDivergence = 128;
constexpr size_t kScoredPerEviction = 256;

constexpr auto kInMemory = [](const Snapshot& snapshot) { return snapshot.state.has_value(); };

// The least valuable, in order. Scoring walks the whole tree, so in a large one it serves for
// several evictions.
std::vector<EvictionCandidate> least_valuable(std::vector<EvictionCandidate> all) {
  const size_t count = ceil_div(all.size(), kScoredPerEviction);
  std::ranges::partial_sort(all, all.begin() + static_cast<ptrdiff_t>(count), {},
                            &EvictionCandidate::score);
  all.resize(count);
  return all;
}

double tokens_per_snapshot(const Sequence& sample) {
  const auto bytes = [](const auto& pieces) {
    return static_cast<double>(state_file_bytes(0, pieces));
  };
  return kPageTokens * (1 + bytes(sample.recurrent_pieces()) / bytes(sample.page_pieces(0)));
}

// Whether all that lies below is a reply to what led to `fork`, and no prompt has taken it up.
bool is_unanswered_reply(const PrefixTree::Node& branch, size_t fork) {
  return branch.totals.latest_reply_start <= fork + SnapshotSchedule::kNear;
}

// The branches that a prompt leaves where its match ends.
std::vector<PrefixTree::Node*> branches_left(const PrefixTree::Match& match) {
  if (match.below != match.last) return {match.below};
  std::vector<PrefixTree::Node*> branches;
  branches.reserve(match.last->children.size());
  for (const auto& child : match.last->children) branches.push_back(child.get());
  return branches;
}

}  // namespace

PrefixCache::PrefixCache(const Sequence& sample, StateFolder* folder)
    : rewindable_(sample.rewindable()), scoring_{0, tokens_per_snapshot(sample)} {
  if (!folder) return;
  store_ = std::make_unique<StateStore>(*folder);
  store_->scan([this](const StateLabel& label, StateStore::Hours age) {
    const auto reason = std::min(label.tag, static_cast<uint32_t>(SnapshotReason::kDivergence));
    // How many prompts have passed is not known, so each hour counts as one.
    tree_.insert(label.tokens).snapshot = {.file = label.id,
                                           .reason = static_cast<SnapshotReason>(reason),
                                           .last_used = -std::max(age.count(), 0.0)};
  });
  tree_.update();
}

// With `any_length`, a snapshot that goes on past the match, or another way, serves too.
PrefixCache::Source PrefixCache::find(const PrefixTree::Match& match, bool any_length, Tier tier) {
  const auto holds = [tier](const Node& node) {
    return tier == Tier::kMemory ? node.snapshot.state.has_value() : node.snapshot.file.has_value();
  };
  const auto leads_to_one = [tier](const auto& node) {
    return (tier == Tier::kMemory ? node->totals.in_memory : node->totals.on_disk) > 0;
  };
  for (Node* node = any_length ? match.below : match.last; node->parent; node = node->parent) {
    if (any_length ? !leads_to_one(node) : !holds(*node)) continue;
    Node* found = node;
    while (!holds(*found)) found = std::ranges::find_if(found->children, leads_to_one)->get();
    return {found, std::min(node->depth, match.length)};
  }
  return {};
}

size_t PrefixCache::reusable(std::span<const Token> prompt) {
  const PrefixTree::Match match = tree_.match(prompt.first(prompt.size() - 1));
  return std::max(find(match, rewindable_, Tier::kMemory).length,
                  find(match, rewindable_, Tier::kDisk).length);
}

CacheHit PrefixCache::restore(std::span<const Token> prompt, Sequence& state) {
  CacheHit cache_hit;
  const PrefixTree::Match whole = tree_.match(prompt);
  if (whole.length > 0 && whole.length < prompt.size() && !branches_left(whole).empty()) {
    cache_hit.diverged_at = whole.length;
  }

  while (!cache_hit.from_disk) {
    const PrefixTree::Match match = tree_.match(prompt.first(prompt.size() - 1));
    const Source held = find(match, rewindable_, Tier::kMemory);
    const Source saved = find(match, rewindable_, Tier::kDisk);
    if (saved.length <= (held.node ? held.length + kWorthReading : 0)) {
      if (held.node && held.node->snapshot.state) state.assign(*held.node->snapshot.state);
      if (rewindable_) state.truncate(held.length);
      break;
    }
    cache_hit.from_disk = load(saved, match, state);
    if (!cache_hit.from_disk) {
      drop_file(*saved.node);
      state.truncate(0);
    }
    tree_.update();
  }
  cache_hit.tokens = state.length();
  return cache_hit;
}

bool PrefixCache::load(const Source& source, const PrefixTree::Match& match, Sequence& state) {
  if (const auto [node, length] = find(match, true, Tier::kMemory); node && node->snapshot.state) {
    state.share_pages(*node->snapshot.state,
                      round_down(std::min(length, source.length), kPageTokens));
  }
  const std::optional<StateStore::Id>& file = source.node->snapshot.file;
  return store_ && file && store_->load(*file, source.node->prefix(), source.length, state);
}

void PrefixCache::review(std::span<const Token> prompt, const CacheHit& cache_hit,
                         SnapshotSchedule& schedule) {
  ++scoring_.now;
  const PrefixTree::Match match = tree_.match(prompt);
  // That a reply came back rewritten says nothing of where the next prompts will differ.
  const auto is_reply = [&](Node* branch) { return is_unanswered_reply(*branch, match.length); };
  if (cache_hit.diverged_at && !std::ranges::all_of(branches_left(match), is_reply)) {
    const bool is_close = *cache_hit.diverged_at - cache_hit.tokens <= kCloseToDivergence;
    schedule.add({is_close ? cache_hit.tokens : *cache_hit.diverged_at - kDivergenceMargin,
                  SnapshotReason::kDivergence});
  }

  const Node* taken = nullptr;
  for (Node* node = match.last; node; taken = std::exchange(node, node->parent)) {
    for (const auto& child : node->children) {
      const size_t fork = child.get() == match.below ? match.length : node->depth;
      if (child.get() != taken && fork < prompt.size() && is_unanswered_reply(*child, fork)) {
        child->for_each([this](Node& abandoned) { pass_over(abandoned); });
      }
    }
    reconsider(*node, cache_hit, schedule);
  }
  match.last->mark_dirty();
  tree_.update();
}

// For a node on a prompt's path.
void PrefixCache::reconsider(Node& node, const CacheHit& cache_hit,
                             const SnapshotSchedule& schedule) {
  Snapshot& snapshot = node.snapshot;
  snapshot.last_used = scoring_.now;
  snapshot.reply_start.reset();
  snapshot.unsaveable = false;
  const bool is_divergence = snapshot.reason == SnapshotReason::kDivergence;
  const std::optional<SnapshotReason> reason = schedule.reason_at(node.depth);
  // Other conversations part there, however seldom this one does.
  if (is_divergence && node.depth <= schedule.preamble()) return;
  if (reason && (!is_divergence || reason == SnapshotReason::kDivergence ||
                 snapshot.passed_over + 1 >= kPassesOverDivergence)) {
    snapshot.reason = *reason;
    snapshot.passed_over = 0;
  } else if (node.depth < cache_hit.tokens) {
    pass_over(node);
  }
}

void PrefixCache::pass_over(Node& node) {
  const bool is_divergence = node.snapshot.reason == SnapshotReason::kDivergence;
  if (++node.snapshot.passed_over <
      (is_divergence ? kPassesOverDivergence : kPassesBeforeThinning)) {
    return;
  }
  drop_file(node);
  node.snapshot = {};
}

void PrefixCache::keep(std::span<const Token> tokens, Sequence state, SnapshotReason reason,
                       std::optional<size_t> reply_start) {
  if (tokens.empty()) return;
  Snapshot& snapshot = tree_.insert(tokens).snapshot;
  if (!snapshot.exists()) snapshot = {.reason = reason, .reply_start = reply_start};
  // Of two equal states, the newer shares its pages with the sequence that is running.
  snapshot.state.emplace(std::move(state));
  snapshot.reason = std::max(snapshot.reason, reason);
  snapshot.last_used = scoring_.now;
  snapshot.passed_over = 0;
  tree_.update();
}

bool PrefixCache::evict(Saving saving, double ceiling) {
  std::vector<EvictionCandidate> held = score_snapshots(tree_, scoring_, kInMemory);
  for (auto& [node, score] : held) {
    if (node->snapshot.file || wants_saving(node->snapshot, saving)) score *= kScoreIfSaved;
  }
  bool evicted = false;
  for (const auto& [node, score] : least_valuable(std::move(held))) {
    if (score >= ceiling) break;
    outbid_ = false;
    if (wants_saving(node->snapshot, saving)) save(*node, [] { return true; });
    node->snapshot.state.reset();
    node->mark_dirty();
    evicted = true;
  }
  tree_.update();
  return evicted;
}

bool PrefixCache::wants_saving(const Snapshot& snapshot, Saving saving) const {
  if (!store_ || !store_->writable() || saving == Saving::kNone) return false;
  const bool lasts = snapshot.reason == SnapshotReason::kDivergence ||
                     (snapshot.reason != SnapshotReason::kRecent && snapshot.passed_over == 0);
  return snapshot.state && !snapshot.file && !snapshot.unsaveable &&
         (lasts || saving == Saving::kAll);
}

void PrefixCache::save(Saving saving, FunctionRef<bool()> keep_going) {
  if (!store_ || !store_->writable()) return;
  outbid_ = false;
  const auto pending = [&](const Snapshot& snapshot) { return wants_saving(snapshot, saving); };
  std::vector<EvictionCandidate> all =
      score_snapshots(tree_, scoring_,
                      [&](const Snapshot& snapshot) { return snapshot.file || pending(snapshot); });
  std::ranges::sort(all, std::greater(), &EvictionCandidate::score);
  const bool finished = std::ranges::all_of(all, [&](const EvictionCandidate& item) {
    return !pending(item.node->snapshot) || save(*item.node, keep_going);
  });
  if (finished) {
    store_->sweep();
    while (!store_->is_within_cap() && shrink_store(nullptr)) continue;
  }
  tree_.update();
}

// Returns false only if it was interrupted.
bool PrefixCache::save(Node& node, FunctionRef<bool()> keep_going) {
  Snapshot& snapshot = node.snapshot;
  if (!snapshot.state) return true;
  const Sequence& state = *snapshot.state;
  const std::vector<Token> tokens = node.prefix();
  try {
    while (!store_->has_room_for(tokens, state)) {
      outbid_ = outbid_ || !shrink_store(&node);
      if (!outbid_) continue;
      snapshot.unsaveable = true;
      return true;
    }
    snapshot.file = store_->save(tokens, state, static_cast<uint32_t>(snapshot.reason), keep_going);
    node.mark_dirty();
    return snapshot.file.has_value();
  } catch (const Error& error) {
    if (!std::exchange(warned_, true)) spdlog::warn("state is not saved: {}", error.what());
    snapshot.unsaveable = true;
    return true;
  }
}

// Removes something from the disk, unless that would be worth more than the snapshot it is for.
bool PrefixCache::shrink_store(const Node* for_whom) {
  if (store_->sweep()) return true;
  std::vector<EvictionCandidate> all =
      score_snapshots(tree_, scoring_, [&](const Snapshot& snapshot) {
        return snapshot.file || (for_whom && &snapshot == &for_whom->snapshot);
      });
  bool dropped = false;
  for (const auto& [node, score] : least_valuable(std::move(all))) {
    if (node == for_whom) break;
    drop_file(*node);
    node->snapshot.unsaveable = true;
    dropped = true;
  }
  store_->sweep();
  return dropped;
}

void PrefixCache::drop_file(Node& node) {
  if (store_ && node.snapshot.file) store_->forget(*node.snapshot.file);
  node.snapshot.file.reset();
  node.mark_dirty();
}

void PrefixCache::for_each_in_memory(FunctionRef<void(const Sequence&)> visit) {
  tree_.root().for_each([&](const Node& node) {
    if (node.snapshot.state) visit(*node.snapshot.state);
  });
}

}  // namespace spillway
