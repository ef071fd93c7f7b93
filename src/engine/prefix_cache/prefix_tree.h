#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/token.h"
#include "engine/prefix_cache/snapshot_schedule.h"
#include "state/sequence.h"

namespace spillway {

// What is kept of the state after some prefix: in memory, on disk, both or neither.
struct Snapshot {
  std::optional<Sequence> state;
  std::optional<uint64_t> file;
  SnapshotReason reason = SnapshotReason::kInterval;
  double last_used = -std::numeric_limits<double>::infinity();  // counted in prompts
  size_t passed_over = 0;  // by this many prompts running, which had no use for it
  // Where the reply that it is part of began, until a prompt repeats that reply.
  std::optional<size_t> reply_start;
  bool unsaveable = false;

  bool exists() const { return state || file; }
};

// A radix tree over the token prefixes that have snapshots.
class PrefixTree {
 public:
  // Of the snapshots at and below a node, so that no request has to walk the whole tree.
  struct Totals {
    size_t in_memory = 0;
    size_t on_disk = 0;
    size_t longest_in_memory = 0;
    size_t latest_reply_start = 0;  // SIZE_MAX if one is not part of a reply
  };

  struct Node {
    std::vector<Token> edge;  // the tokens since the parent
    size_t depth = 0;
    Node* parent = nullptr;
    std::vector<std::unique_ptr<Node>> children;
    Snapshot snapshot;
    Totals totals;       // as of the last update()
    bool dirty = false;  // and then so are its ancestors

    // Called after its snapshot has changed.
    void mark_dirty();
    std::vector<Token> prefix() const;
    // Itself too, before its children.
    void for_each(FunctionRef<void(Node&)> visit);
  };

  struct Match {
    size_t length = 0;  // the longest prefix of the tokens that is in the tree
    Node* last;         // the deepest node within that
    Node* below;        // that, or else the node on whose edge it ends
  };

  PrefixTree() = default;
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;
  ~PrefixTree() = default;

  Node& root() { return root_; }
  Match match(std::span<const Token> tokens);
  // The node is dirty.
  Node& insert(std::span<const Token> tokens);
  // Adds up the dirty nodes' totals, and removes those that no longer have or lead to a snapshot.
  // The others stay where they are.
  void update() { update(root_); }

 private:
  static void update(Node& node);

  Node root_;
};

}  // namespace spillway
