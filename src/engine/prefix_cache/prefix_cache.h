#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "engine/prefix_cache/eviction_score.h"
#include "engine/prefix_cache/prefix_tree.h"
#include "engine/prefix_cache/state_store.h"
#include "engine/request.h"

namespace spillway {

// The snapshots of all conversations, in memory and on disk. It knows state only as pages and fixed
// state, and leaves it to its owner to say when memory is short and when there is time to write.
class PrefixCache {
 public:
  // Which snapshots are worth the wear on the disk.
  enum class Saving : uint8_t { kNone, kLasting, kAll };

  // `folder` may be null. `sample` is any sequence of the model that has a page.
  PrefixCache(const Sequence& sample, StateFolder* folder);

  // How many leading tokens restore() would give, if no file turned out damaged.
  size_t reusable(std::span<const Token> prompt);
  // Gives an empty `state` the longest cached proper prefix of `prompt`. May throw OutOfMemory.
  CacheHit restore(std::span<const Token> prompt, Sequence& state);
  // Learns from a prompt: adds to its schedule where it left the earlier ones, and thins the
  // snapshots along it that the schedule no longer wants.
  void review(std::span<const Token> prompt, const CacheHit& cache_hit, SnapshotSchedule& schedule);
  void keep(std::span<const Token> tokens, Sequence state, SnapshotReason reason,
            std::optional<size_t> reply_start);

  // Frees the memory of the snapshot that is worth least, unless that is `ceiling` or more, having
  // saved it if `saving` allows. Of hundreds, it frees the last few. Returns whether it did.
  bool evict(Saving saving, double ceiling = std::numeric_limits<double>::infinity());
  // Writes what is not on disk yet, the most valuable first, for as long as `keep_going` allows.
  void save(Saving saving, FunctionRef<bool()> keep_going);

  void for_each_in_memory(FunctionRef<void(const Sequence&)> visit);
  const PrefixTree::Totals& totals() { return tree_.root().totals; }
  uint64_t saved_bytes() const { return store_ ? store_->bytes() : 0; }

 private:
  using Node = PrefixTree::Node;

  // A snapshot, and how many of a prompt's tokens it has the state for.
  struct Source {
    Node* node = nullptr;
    size_t length = 0;
  };

  enum class Tier : uint8_t { kMemory, kDisk };

  static Source find(const PrefixTree::Match& match, bool any_length, Tier tier);
  bool load(const Source& source, const PrefixTree::Match& match, Sequence& state);
  void reconsider(Node& node, const CacheHit& cache_hit, const SnapshotSchedule& schedule);
  void pass_over(Node& node);
  void drop_file(Node& node);
  bool wants_saving(const Snapshot& snapshot, Saving saving) const;
  bool save(Node& node, FunctionRef<bool()> keep_going);
  bool shrink_store(const Node* for_whom);

  bool rewindable_;
  ScoringContext scoring_;
  PrefixTree tree_;
  std::unique_ptr<StateStore> store_;
  bool warned_ = false;
  // A snapshot was worth less than all on the full disk, so the lesser ones need not try.
  bool outbid_ = false;
};

}  // namespace spillway
