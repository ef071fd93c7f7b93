#include "engine/memory/kv_cache_manager.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <iterator>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

using Point = SnapshotSchedule::Point;
using Saving = PrefixCache::Saving;
using enum SnapshotReason;
using std::views::values;

constexpr size_t kSpacing = SnapshotSchedule::kRecentSpacing;
// If the next chunk is dropped, less than this much of the finished ones is lost.
constexpr size_t kChunkEndSpacing = 2 * kSpacing;

Sequence with_a_page(Sequence sequence) {
  sequence.reserve(1);
  return sequence;
}

bool is_essential(const Point& point) { return point.reason >= kLikely; }

// When there is not room for all snapshots, those on the coarser grids come first. Message
// boundaries rank just above the finest grid.
auto priority(const Point& point) {
  const size_t grid = point.reason <= kRecent ? point.position : 2 * kSpacing;
  return std::tuple(is_essential(point), std::countr_zero(grid), point.position);
}

}  // namespace

KvCacheManager::KvCacheManager(Engine& engine, const RequestQueue& running, bool prefix_caching,
                               StateFolder* folder)
    : engine_(engine),
      running_(running),
      prefix_caching_(prefix_caching),
      prefix_cache_(with_a_page(engine.new_sequence()), folder) {}

bool KvCacheManager::has_room_for(const ScheduledRequest& request) const {
  MemoryManager::Load load = running_load();
  load.lengths.push_back(request.tokens.size());
  load.host_bytes += request.callbacks->host_bytes();
  return load.lengths.size() == 1 || engine_.memory().has_room_for(load);
}

CacheHit KvCacheManager::allocate(ScheduledRequest& request) {
  // The memory plan's margin is enough for one request.
  const uint64_t host_bytes = running_.size() > 1 ? request.callbacks->host_bytes() : 0;
  CacheHit hit;
  with_room([&] {
    auto host_memory = std::make_unique<MemoryReservation>(engine_.memory().ram(), host_bytes);
    Sequence sequence = engine_.new_sequence();
    if (!request.is_scoring()) hit = prefix_cache_.restore(request.tokens, sequence);
    request.sequence.emplace(std::move(sequence));
    request.host_memory = std::move(host_memory);
  });
  request.last_snapshot = hit.tokens;
  if (request.cached_tokens) {
    request.shared_prefix = 0;  // that snapshot's memory may be why it was preempted
  } else if (prefix_caching_) {
    prefix_cache_.review(request.tokens, hit, request.snapshot_schedule);
  }
  return hit;
}

void KvCacheManager::reserve(ScheduledRequest& request, size_t rows) {
  with_room([&] { request.state().reserve(rows); });
}

void KvCacheManager::release(ScheduledRequest& request) {
  std::optional<Sequence> sequence = std::exchange(request.sequence, std::nullopt);
  if (prefix_caching_ && sequence) keep(request, std::move(*sequence), kLikely);
  free_rollbacks();
}

void KvCacheManager::plan_snapshots(BatchEntry& entry) {
  ScheduledRequest& request = entry.request;
  const size_t from = request.computed();
  const size_t to = from + entry.rows;
  if (request.shared_prefix > from && request.shared_prefix <= to) {
    if (auto state = try_new_sequence()) {
      entry.snapshots.push_back({{request.shared_prefix, kDivergence}, std::move(*state)});
    }
  }
  if (!prefix_caching_ || request.state().rewindable()) return;

  const SnapshotSchedule& schedule = request.snapshot_schedule;
  std::vector<Point> points = schedule.between(from, to, request.last_snapshot);
  const size_t last = points.empty() ? request.last_snapshot : points.back().position;
  if (entry.rows < request.remaining() && to >= last + kChunkEndSpacing)
    points.push_back({to, kBoundary});
  std::ranges::sort(points, std::greater(), priority);
  const auto position_of = [](const auto& pending) { return pending.point.position; };
  for (const Point& point : points) {
    // Until the batch ends, these cannot be evicted for a request that arrives meanwhile.
    if (!is_essential(point) && !engine_.memory().has_headroom()) continue;
    const auto next = std::ranges::upper_bound(entry.snapshots, point.position, {}, position_of);
    const size_t previous =
        next == entry.snapshots.begin() ? request.last_snapshot : position_of(next[-1]);
    const size_t ahead = point.reason == kInterval ? schedule.spacing() : kSpacing;
    if (auto state = new_snapshot(eviction_score(point.reason, previous, point.position, ahead))) {
      entry.snapshots.insert(next, {point, std::move(*state)});
    }
  }
}

void KvCacheManager::keep_snapshots(BatchEntry& entry) {
  ScheduledRequest& request = entry.request;
  for (auto& [point, state] : entry.snapshots) {
    // Offline, a new shared prefix replaces the last one.
    while (!prefix_caching_ && prefix_cache_.evict(Saving::kNone)) continue;
    keep(request, std::move(state), point.reason);
    request.last_snapshot = point.position;
  }
  // KV pages alone cost nothing to share, and another prompt may be waiting for these.
  const bool is_rewindable = request.state().rewindable();
  if (!prefix_caching_ || !(is_rewindable ? entry.rows > 1 : entry.at_breakpoint)) return;
  if (auto state =
          new_snapshot(eviction_score(kLikely, request.last_snapshot, request.computed(), 0))) {
    state->assign(request.state());
    keep(request, std::move(*state), is_rewindable ? kRecent : kLikely);
    request.last_snapshot = request.computed();
  }
}

void KvCacheManager::keep(const ScheduledRequest& request, Sequence state, SnapshotReason reason) {
  const size_t length = state.length();
  prefix_cache_.keep(
      std::span(request.tokens).first(length), std::move(state), reason,
      length > request.prompt_tokens ? std::optional(request.prompt_tokens) : std::nullopt);
}

size_t KvCacheManager::room_for_draft(const ScheduledRequest& request, size_t most) const {
  most = std::min(most, minus(engine_.context(), request.tokens.size()));
  if (!prefix_caching_ || !request.sequence || request.sequence->rewindable()) return most;
  // The draft ends short of the next snapshot, which must not hold a rejected token.
  const size_t from = request.computed();
  const auto points =
      request.snapshot_schedule.between(from, from + 1 + most, request.last_snapshot);
  return points.empty() ? most : minus(points.front().position, from + 2);
}

// No timing shows what a smaller expert cache costs, so only a few rollbacks may take from it.
size_t KvCacheManager::affordable_rollbacks() const {
  const size_t unused = std::min(engine_.memory().snapshots_at_no_cost(), kDecodeRows);
  return std::max(spare_rollbacks_.size() + unused, kMaxDraft);
}

size_t KvCacheManager::reserve_draft(BatchEntry& entry, size_t count) {
  if (count == 0) return 0;
  try {
    entry.request.state().reserve(1 + count);
  } catch (const OutOfMemory&) {
    return 0;
  }
  if (entry.request.state().rewindable()) return count;
  std::vector<Sequence>& rollbacks = entry.draft.rollbacks;
  while (rollbacks.size() < count) {
    if (!spare_rollbacks_.empty()) {
      rollbacks.push_back(std::move(spare_rollbacks_.back()));
      spare_rollbacks_.pop_back();
    } else if (auto state = new_snapshot(eviction_score(kRecent, 0, kSpacing, kSpacing))) {
      rollbacks.push_back(std::move(*state));
    } else {
      break;
    }
  }
  return rollbacks.size();
}

void KvCacheManager::roll_back_rejected(BatchEntry& entry) {
  BatchEntry::Draft& draft = entry.draft;
  Sequence& state = entry.request.state();
  if (const size_t rejected = draft.tokens.size() - draft.accepted; rejected > 0) {
    if (state.rewindable()) {
      state.truncate(state.length() - rejected);
    } else {
      std::swap(state, draft.rollbacks[draft.accepted]);
    }
  }
  for (Sequence& rollback : std::exchange(draft.rollbacks, {})) {
    rollback.share_pages(state, 0);
    spare_rollbacks_.push_back(std::move(rollback));
  }
}

void KvCacheManager::with_room(FunctionRef<void()> allocation) {
  while (true) {
    try {
      allocation();
      return;
    } catch (const OutOfMemory&) {
      if (!evict()) throw;
    }
  }
}

// A snapshot is evicted only if its score is below `ceiling`.
bool KvCacheManager::evict(double ceiling) {
  if (!spare_rollbacks_.empty()) {
    spare_rollbacks_.pop_back();
    return true;
  }
  // An offline job's shared prefix saves more than one more request in the batch would.
  if (!prefix_caching_ && running_.size() > 1) return false;
  // A prefill can wait for the disk, but an answer that is being read should not.
  const bool is_answering =
      std::ranges::any_of(running_ | values, [](const ScheduledRequest& request) {
        return !request.is_finished() && request.is_decoding();
      });
  return prefix_cache_.evict(is_answering ? Saving::kNone : Saving::kLasting, ceiling);
}

bool KvCacheManager::evict_unsaved() {
  return !std::exchange(spare_rollbacks_, {}).empty() || prefix_cache_.evict(Saving::kNone);
}

void KvCacheManager::trim(size_t pending) {
  while (!can_spare(-static_cast<ptrdiff_t>(pending)) && evict()) continue;
}

std::optional<Sequence> KvCacheManager::try_new_sequence() {
  try {
    return engine_.new_sequence();
  } catch (const OutOfMemory&) {
    return std::nullopt;
  }
}

std::optional<Sequence> KvCacheManager::new_snapshot(double score) {
  while (!can_spare(1)) {
    if (!evict(score)) return std::nullopt;
  }
  return try_new_sequence();
}

// However short memory is, the longest conversation may keep what it needed while it ran.
bool KvCacheManager::can_spare(ptrdiff_t snapshots) {
  const MemoryManager& memory = engine_.memory();
  return memory.can_spare(running_load(), snapshots) ||
         memory.can_spare({{prefix_cache_.totals().longest_in_memory}}, snapshots);
}

MemoryManager::Load KvCacheManager::running_load() const {
  MemoryManager::Load load;
  for (const ScheduledRequest& request : running_ | values) {
    if (request.sequence) load.lengths.push_back(request.tokens.size());
    if (request.host_memory) load.host_bytes += request.host_memory->bytes();
  }
  return load;
}

uint64_t KvCacheManager::count_leaked_bytes() {
  std::vector<Sequence::Piece> pieces;
  const auto add = [&](const Sequence& state) {
    std::ranges::copy(state.all_pieces(), std::back_inserter(pieces));
  };
  prefix_cache_.for_each_in_memory(add);
  std::ranges::for_each(spare_rollbacks_, add);
  std::erase_if(pieces, [](const Sequence::Piece& piece) { return piece.bytes == 0; });
  std::ranges::sort(pieces, {}, &Sequence::Piece::data);
  const auto repeats = std::ranges::unique(pieces, {}, &Sequence::Piece::data);
  uint64_t leaked = engine_.state_bytes_in_use();
  for (const auto& piece : std::span(pieces.begin(), repeats.begin())) leaked -= piece.bytes;
  return leaked;
}

}  // namespace spillway
