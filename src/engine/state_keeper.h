#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <list>
#include <vector>

#include "base/function_ref.h"
#include "engine/engine.h"
#include "engine/reuse/prefix_cache.h"
#include "engine/stream.h"

namespace spillway {

// Finds the state that streams start from, the memory in which it grows, and the snapshots that
// they leave. Streams come first, then the experts' cache, then snapshots.
class StateKeeper {
 public:
  // `folder` may be null. Without `reuse`, no snapshot is taken.
  StateKeeper(Engine& engine, const std::list<Stream>& streams, bool reuse, StateFolder* folder);

  PrefixCache& cache() { return cache_; }

  // Whether it fits beside those that have started.
  bool has_room_for(const Stream& stream) const;
  // These throw OutOfMemory only when no snapshot is left to evict.
  Reuse start(Stream& stream);
  void reserve(Stream& stream, size_t rows);

  // How many guesses, up to `most`, may follow an answer's last token in one step.
  size_t room_for_guesses(const Stream& stream, size_t most) const;
  // Finds the memory to run up to `count` and to take them back. Returns for how many it did.
  size_t reserve_guesses(Stream& stream, size_t count);
  void free_spares() { spares_.clear(); }

  // Before a step, and after one that succeeded.
  void request_snapshots(Stream& stream);
  void drop_wrong_guesses(Stream& stream);
  void keep_snapshots(Stream& stream);
  // Takes its sequence.
  void retire(Stream& stream);

  // Evicts the snapshots for which there is no memory to spare.
  void trim();
  // Of the state in use, the bytes that neither a stream nor a snapshot holds.
  uint64_t count_leaked_bytes();

 private:
  void with_room(FunctionRef<void()> allocate);
  bool free_some(double ceiling = std::numeric_limits<double>::infinity());
  void plan_snapshots(Stream& stream);
  std::optional<Sequence> spare_sequence(double worth);
  bool can_spare(ptrdiff_t snapshots);
  PrefixCache::Saving saving() const;
  std::vector<size_t> started_lengths() const;
  void keep(const Stream& stream, Sequence state, Reason reason);

  Engine& engine_;
  const std::list<Stream>& streams_;
  bool reuse_;
  PrefixCache cache_;
  std::vector<Sequence> spares_;  // fallbacks between steps, without pages
};

}  // namespace spillway
