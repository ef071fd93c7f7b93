#pragma once

#include <cstddef>
#include <vector>

#include "base/function_ref.h"
#include "engine/prefix_cache/prefix_tree.h"

// The prefix cache evicts the snapshot with the lowest score: the computation that it saves over
// the one before it, times the chance that a prompt diverges between it and the next, per byte.
// Both gaps grow when a neighbour is evicted, so a conversation is thinned evenly.
namespace spillway {

// For a snapshot at `position` that follows one at `previous`, with the next `ahead` tokens on.
double eviction_score(SnapshotReason reason, size_t previous, size_t position, size_t ahead);

struct EvictionCandidate {
  PrefixTree::Node* node;
  double score;
};

struct ScoringContext {
  double now = 0;  // counted in prompts
  // The tokens whose pages take as much as one snapshot's own memory.
  double tokens_per_snapshot = 1;
};

// Each snapshot that a tier `holds`, among the others that it does.
std::vector<EvictionCandidate> score_snapshots(PrefixTree& tree, const ScoringContext& context,
                                               FunctionRef<bool(const Snapshot&)> holds);

}  // namespace spillway
