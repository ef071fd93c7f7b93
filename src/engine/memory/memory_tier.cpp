#include "engine/memory/memory_tier.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"

namespace spillway {

MemoryTier::MemoryTier(const Limits& limits, Hooks hooks, std::recursive_mutex& lock)
    : limits_(limits),
      hooks_(std::move(hooks)),
      lock_(lock),
      allowed_(limits.budget),
      cache_limit_(cache_room()) {}

void MemoryTier::take(uint64_t bytes) {
  const std::scoped_lock lock(lock_);
  if (state_bytes_ + bytes + limits_.min_cache > limits_.budget) {
    throw OutOfMemory("sequences need {}, more than the budget has left; raise {}",
                      format_bytes(state_bytes_ + bytes), limits_.flag);
  }
  state_bytes_ += bytes;
  shrink_to_fit();
}

bool MemoryTier::free_more() {
  const std::scoped_lock lock(lock_);
  if (pool_bytes_ > 0) {
    trim_pool(0);
    return true;
  }
  const uint64_t cache = hooks_.cache_bytes();
  if (cache <= limits_.min_cache) return false;
  allowed_ = std::min(allowed_, state_bytes_ + cache - ceil_div(cache, 16));
  resize_cache();
  return true;
}

void MemoryTier::keep(FreedState freed) {
  if (!limits_.pools_state) return;
  const std::scoped_lock lock(lock_);
  pool_bytes_ += freed.cost;
  pool_.push_back(std::move(freed));
}

std::unique_ptr<Buffer> MemoryTier::reuse(size_t bytes) {
  const std::scoped_lock lock(lock_);
  const auto newest = std::ranges::find(pool_.rbegin(), pool_.rend(), bytes, &FreedState::bytes);
  if (newest == pool_.rend()) return nullptr;
  std::unique_ptr<Buffer> buffer = std::move(newest->buffer);
  pool_bytes_ -= newest->cost;
  pool_.erase(std::next(newest).base());
  return buffer;
}

void MemoryTier::trim_pool(uint64_t bytes) {
  const std::scoped_lock lock(lock_);
  for (; pool_bytes_ > bytes; pool_.pop_front()) pool_bytes_ -= pool_.front().cost;
}

// All that the experts have no use for, or a quarter if that is more.
uint64_t MemoryTier::spare_for_state(uint64_t running) const {
  const std::scoped_lock lock(lock_);
  const uint64_t left = minus(allowed_, running);
  return std::max(minus(left, limits_.max_cache), minus(left, limits_.min_cache) / 4);
}

uint64_t MemoryTier::unused_bytes() const {
  const std::scoped_lock lock(lock_);
  return minus(allowed_, limits_.max_cache + state_bytes_);
}

// Once experts come from disk anyway, more sequences to a pass gain more than a larger cache.
double MemoryTier::occupancy() const {
  const std::scoped_lock lock(lock_);
  const uint64_t room =
      allowed_ > limits_.max_cache ? spare_for_state() : minus(allowed_, limits_.min_cache);
  return static_cast<double>(state_bytes_) / static_cast<double>(std::max<uint64_t>(room, 1));
}

void MemoryTier::set_budget(uint64_t budget) {
  const std::scoped_lock lock(lock_);
  limits_.budget = budget;
  allowed_ = std::min(allowed_, budget);
  measure_free_memory();
}

void MemoryTier::measure_free_memory() {
  const std::scoped_lock lock(lock_);
  const uint64_t within_reach =
      state_bytes_ + pool_bytes_ + hooks_.cache_bytes() + hooks_.free_bytes();
  const uint64_t comfortable = std::min(minus(within_reach, limits_.reserve), limits_.budget);
  // Half the reserve is slack, so that the cache does not follow every small change.
  const bool too_much = allowed_ > minus(within_reach, limits_.reserve / 2);
  allowed_ = too_much ? comfortable : std::max(allowed_, comfortable);
  shrink_to_fit();
  fitted_ = false;  // it may be possible to make up for an allocation that failed
}

void MemoryTier::fit_cache() {
  const std::scoped_lock lock(lock_);
  // No timing shows what a smaller expert cache costs, so the pool takes little that it could use.
  trim_pool(std::max(unused_bytes(), minus(allowed_, state_bytes_ + limits_.min_cache) / 32));
  if (!std::exchange(fitted_, true) || cache_room() != cache_limit_) resize_cache();
}

uint64_t MemoryTier::cache_room() const {
  return std::clamp(minus(allowed_, state_bytes_ + pool_bytes_), limits_.min_cache,
                    limits_.max_cache);
}

void MemoryTier::shrink_to_fit() {
  trim_pool(minus(allowed_, state_bytes_ + cache_limit_));
  if (cache_room() < cache_limit_) resize_cache();
}

void MemoryTier::resize_cache() {
  cache_limit_ = cache_room();
  hooks_.resize_cache(cache_limit_);
}

}  // namespace spillway
