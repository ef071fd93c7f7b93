#include "experts/expert_pool.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace spillway {
namespace {

using Priority = ReadQueue::Priority;

constexpr size_t kWaveRoutes = 1024;
// A step with this many rows is taken for a prompt.
constexpr size_t kStreamingRows = 16;
// A layer that needs this share of its experts suggests that the next needs nearly all of its own.
constexpr double kLookaheadShare = 0.75;

size_t wave_bytes(const ExpertCatalog& catalog) {
  return catalog.size() == 0 ? 0 : kWaveRoutes * catalog[0].down.format.rows * sizeof(float);
}

}  // namespace

uint64_t ExpertPool::overhead_bytes(const ExpertCatalog& catalog) {
  return RamCache::overhead_bytes(catalog) + wave_bytes(catalog);
}

ExpertPool::ExpertPool(Device& device, const ExpertCatalog& catalog,
                       std::unique_ptr<EvictionPolicy> policy, ReadMethod method,
                       uint64_t cache_bytes)
    : device_(device),
      catalog_(catalog),
      policy_(std::move(policy)),
      cache_(catalog, *policy_, method, cache_bytes),
      results_(device.allocate(wave_bytes(catalog))),
      shares_(catalog.experts_per_layer()) {
  needs_.reserve(catalog.experts_per_layer());
  jobs_.reserve(catalog.experts_per_layer());
  lookahead_.reserve(catalog.experts_per_layer());
}

void ExpertPool::prefetch(ExpertId expert) {
  if (!cache_.find(expert)) cache_.load(expert, Priority::kHint);
}

void ExpertPool::fill_cache() {
  if (!cache_.holds_everything()) return;
  for (ExpertId expert = 0; expert < catalog_.size(); ++expert) prefetch(expert);
}

void ExpertPool::wait_for_prefetches() {
  for (ExpertId expert = 0; expert < catalog_.size(); ++expert) {
    if (const RamCache::Slot* slot = cache_.find(expert)) cache_.reads().wait(slot->read);
  }
}

void ExpertPool::resize_cache(uint64_t bytes) {
  release_lookahead();
  cache_.resize(bytes);
}

ExpertStats ExpertPool::stats() const {
  ExpertStats stats = stats_;
  stats.bytes_read = cache_.reads().bytes_read();
  return stats;
}

void ExpertPool::submit(size_t layer, Rows x, std::span<Route> routes) {
  x_ = x;
  routes_ = routes;
  streaming_ = x.count >= kStreamingRows;
  list_needs(layer);
  policy_->record(layer, shares_);
  claim_hits();
  release_lookahead();

  const double share = static_cast<double>(needs_.size()) / static_cast<double>(shares_.size());
  const bool look_ahead = streaming_ && share >= kLookaheadShare && layer + 1 < catalog_.layers();
  lookahead_next_ = catalog_.id(layer + 1, 0);
  lookahead_end_ = look_ahead ? catalog_.id(layer + 2, 0) : lookahead_next_;
  first_unread_ = 0;
  start_reads();
}

void ExpertPool::list_needs(size_t layer) {
  std::ranges::sort(routes_, {}, [](const Route& r) { return std::pair(r.expert, r.row); });
  needs_.clear();
  std::ranges::fill(shares_, 0.0F);
  for (size_t first = 0, end = 0; first < routes_.size(); first = end) {
    const uint32_t expert = routes_[first].expert;
    while (end < routes_.size() && routes_[end].expert == expert) ++end;
    needs_.push_back({catalog_.id(layer, expert), first, end, first});
    shares_[expert] = static_cast<float>(end - first) / static_cast<float>(x_.count);
  }
}

// Pins them before any miss can evict one.
void ExpertPool::claim_hits() {
  for (Need& need : needs_) {
    need.slot = cache_.find(need.expert);
    if (!need.slot) continue;
    // Only the lookahead has pinned anything yet, and the need takes its place in the ring.
    need.in_ring = std::exchange(need.slot->pinned, true);
    if (need.in_ring) std::erase(lookahead_, need.slot);
    need.slot->streamed &= streaming_;

    const bool pending = need.slot->read.status() == Read::Status::kPending;
    if (pending) cache_.reads().promote(need.slot->read);
    ++(pending || need.in_ring ? stats_.misses : stats_.hits);
  }
}

size_t ExpertPool::ring_size(ExpertId expert) const {
  const size_t two_layers = 2 * catalog_.experts_per_layer();
  return std::min(two_layers, std::max<size_t>(cache_.slots_for(expert) / 4, 8));
}

RamCache::Slot* ExpertPool::load_pinned(ExpertId expert, Priority priority) {
  RamCache::Slot* slot = cache_.load(expert, priority);
  if (!slot) return nullptr;
  slot->pinned = true;
  slot->streamed = streaming_;
  ring_used_ += streaming_ ? 1 : 0;
  return slot;
}

// Goes on in the order of need for as long as there are slots.
void ExpertPool::start_reads() {
  for (; first_unread_ < needs_.size(); ++first_unread_) {
    Need& need = needs_[first_unread_];
    if (need.slot || need.done == need.end) continue;
    // The ring may be full of experts that come later, so the earliest need never waits for it.
    const bool earliest = std::all_of(needs_.data(), &need, [](const Need& n) { return !n.slot; });
    if (streaming_ && !earliest && ring_used_ >= ring_size(need.expert)) return;
    need.slot = load_pinned(need.expert, Priority::kNeeded);
    if (!need.slot) return;
    need.in_ring = streaming_;
    ++stats_.misses;
  }
  read_next_layer();
}

void ExpertPool::read_next_layer() {
  for (; lookahead_next_ < lookahead_end_; ++lookahead_next_) {
    if (cache_.find(lookahead_next_)) continue;
    if (ring_used_ >= ring_size(lookahead_next_)) return;
    RamCache::Slot* slot = load_pinned(lookahead_next_, Priority::kHint);
    if (!slot) return;
    lookahead_.push_back(slot);
  }
}

void ExpertPool::release(Need& need) {
  if (!need.slot) return;
  std::exchange(need.slot, nullptr)->pinned = false;
  if (std::exchange(need.in_ring, false)) --ring_used_;
}

void ExpertPool::release_lookahead() {
  for (RamCache::Slot* slot : lookahead_) {
    cache_.reads().cancel(slot->read);
    slot->pinned = false;
  }
  ring_used_ -= lookahead_.size();
  lookahead_.clear();
}

void ExpertPool::finish(Rows sums) {
  try {
    for (size_t first = 0; first < routes_.size(); first += kWaveRoutes) {
      run_wave(first, std::min(first + kWaveRoutes, routes_.size()), sums);
    }
  } catch (...) {
    for (Need& need : needs_) release(need);
    throw;
  }
}

void ExpertPool::run_wave(size_t first, size_t end, Rows sums) {
  const std::span wave(std::ranges::upper_bound(needs_, first, {}, &Need::end),
                       std::ranges::lower_bound(needs_, end, {}, &Need::first));
  const auto computed = [&](const Need& need) { return need.done >= std::min(need.end, end); };
  while (!std::ranges::all_of(wave, computed)) {
    // Counted first, so that a read that ends from here on cuts the wait short.
    const uint64_t reads_ended = cache_.reads().ended();
    start_reads();
    if (run_arrivals(wave, first, end) || unblock(wave)) continue;
    const Stopwatch waiting;
    cache_.reads().wait_until_ended_exceeds(reads_ended);
    stats_.wait_seconds += waiting.seconds();
  }
  start_reads();
  device_.combine(Rows::dense(results_->floats(), end - first, sums.width),
                  routes_.subspan(first, end - first), sums);
}

// Computes the wave's experts that are in RAM, and returns whether there were any.
bool ExpertPool::run_arrivals(std::span<Need> wave, size_t first, size_t end) {
  // While reads wait for slots, a few at a time, so that the disk never runs dry.
  const bool reads_waiting = first_unread_ < needs_.size();
  const size_t limit = reads_waiting ? ceil_div(ring_size(wave[0].expert), 4) : wave.size();
  const Rows results = Rows::dense(results_->floats(), end - first, x_.width);
  jobs_.clear();
  for (Need& need : wave) {
    if (!need.slot || need.done >= end || jobs_.size() == limit) continue;
    const Read& read = need.slot->read;
    const Read::Status status = read.status();
    if (status == Read::Status::kFailed) read.throw_failure();
    if (status != Read::Status::kDone) continue;
    const size_t count = std::min(need.end, end) - need.done;
    jobs_.push_back({catalog_[need.expert].in(read), routes_.subspan(need.done, count),
                     results.slice(need.done - first, count)});
    need.done += count;
  }
  device_.expert_ffn(x_, jobs_);
  for (Need& need : wave) {
    if (need.done == need.end) release(need);
  }
  return !jobs_.empty();
}

// In a very small cache, hits that later waves need can hold every slot, and then no read is on
// its way that the wave could wait for. Gives up the last of them, and returns whether it did.
bool ExpertPool::unblock(std::span<Need> wave) {
  const Need& blocked = *std::ranges::find_if(wave, [](const Need& n) { return n.done < n.end; });
  if (blocked.slot || cache_.has_pending_victim(blocked.expert)) return false;
  const auto last =
      std::find_if(needs_.rbegin(), needs_.rend(), [](const Need& n) { return n.slot != nullptr; });
  --(last->in_ring ? stats_.misses : stats_.hits);
  release(*last);
  return true;
}

}  // namespace spillway
