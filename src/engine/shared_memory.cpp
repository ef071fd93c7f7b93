#include "engine/shared_memory.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"

namespace spillway {

SharedMemory::SharedMemory(const Terms& terms, Parties parties, std::recursive_mutex& lock)
    : terms_(terms),
      parties_(std::move(parties)),
      lock_(lock),
      allowed_(terms.budget),
      cache_limit_(cache_room()) {}

void SharedMemory::take(uint64_t bytes) {
  const std::scoped_lock lock(lock_);
  if (state_bytes_ + bytes + terms_.min_cache > terms_.budget) {
    throw OutOfMemory("sequences need {}, more than the budget has left; raise {}",
                      format_bytes(state_bytes_ + bytes), terms_.flag);
  }
  state_bytes_ += bytes;
  if (cache_room() < cache_limit_) resize_cache();
}

bool SharedMemory::free_more() {
  const std::scoped_lock lock(lock_);
  const uint64_t cache = parties_.cache_bytes();
  if (cache <= terms_.min_cache) return false;
  allowed_ = std::min(allowed_, state_bytes_ + cache - ceil_div(cache, 16));
  resize_cache();
  return true;
}

// All that the experts have no use for, or else a quarter.
uint64_t SharedMemory::spare_for_state() const {
  const std::scoped_lock lock(lock_);
  return std::max(minus(allowed_, terms_.max_cache), minus(allowed_, terms_.min_cache) / 4);
}

// Once experts come from disk anyway, more sequences to a pass gain more than a larger cache.
double SharedMemory::crowding() const {
  const std::scoped_lock lock(lock_);
  const uint64_t room =
      allowed_ > terms_.max_cache ? spare_for_state() : minus(allowed_, terms_.min_cache);
  return static_cast<double>(state_bytes_) / static_cast<double>(std::max<uint64_t>(room, 1));
}

void SharedMemory::set_budget(uint64_t budget) {
  const std::scoped_lock lock(lock_);
  terms_.budget = budget;
  allowed_ = std::min(allowed_, budget);
  look_around();
}

void SharedMemory::look_around() {
  const std::scoped_lock lock(lock_);
  const uint64_t within_reach = state_bytes_ + parties_.cache_bytes() + parties_.free_bytes();
  const uint64_t comfortable = std::min(minus(within_reach, terms_.reserve), terms_.budget);
  // Half the reserve is slack, so that the cache does not follow every small change.
  const bool too_much = allowed_ > minus(within_reach, terms_.reserve / 2);
  allowed_ = too_much ? comfortable : std::max(allowed_, comfortable);
  if (cache_room() < cache_limit_) resize_cache();
  fitted_ = false;  // it may be possible to make up for an allocation that failed
}

void SharedMemory::fit_cache() {
  const std::scoped_lock lock(lock_);
  if (!std::exchange(fitted_, true) || cache_room() != cache_limit_) resize_cache();
}

uint64_t SharedMemory::cache_room() const {
  return std::clamp(minus(allowed_, state_bytes_), terms_.min_cache, terms_.max_cache);
}

void SharedMemory::resize_cache() {
  cache_limit_ = cache_room();
  parties_.resize_cache(cache_limit_);
}

}  // namespace spillway
