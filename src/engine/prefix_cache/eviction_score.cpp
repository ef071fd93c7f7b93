#include "engine/prefix_cache/eviction_score.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

namespace spillway {
namespace {

// Chances, in units of that of an edit at any one token of old history.
constexpr std::array<double, 5> kChanceByReason = {0, 0, 1024, 8192, 32768};
constexpr double kChanceInRecentTurn = 8;
constexpr size_t kChanceOfGoingOn = 32768;

// The depth at which attention costs about as much as all the rest.
constexpr double kAttentionDepth = 16384;
constexpr double kHalfLifePrompts = 16;

struct Scorer {
  // What lies at or below a node.
  struct Below {
    std::optional<size_t> nearest;  // the depth of a snapshot that is held
    double last_used = 0;
  };

  Below visit(PrefixTree::Node& node, size_t previous) {
    const Snapshot& snapshot = node.snapshot;
    const bool held = holds(snapshot);
    Below below{.last_used = snapshot.last_used};
    for (const auto& child : node.children) {
      const auto [nearest, last_used] = visit(*child, held ? node.depth : previous);
      if (nearest) below.nearest = std::min(below.nearest.value_or(*nearest), *nearest);
      below.last_used = std::max(below.last_used, last_used);
    }
    if (!held) return below;

    const size_t ahead = below.nearest ? *below.nearest - node.depth : kChanceOfGoingOn;
    const double score =
        std::lerp(eviction_score(SnapshotReason::kInterval, previous, node.depth, ahead),
                  eviction_score(snapshot.reason, previous, node.depth, ahead),
                  std::exp2(-static_cast<double>(snapshot.passed_over)));
    // The last of a line is all that keeps its pages.
    const auto own_tokens = static_cast<double>(below.nearest ? 0 : node.depth - previous);
    const double size = 1 + own_tokens / context.tokens_per_snapshot;
    const double age = (context.now - below.last_used) / kHalfLifePrompts;
    candidates.push_back({&node, score * std::exp2(-age) / size});
    return {node.depth, below.last_used};
  }

  const ScoringContext& context;
  FunctionRef<bool(const Snapshot&)> holds;
  std::vector<EvictionCandidate> candidates;
};

}  // namespace

double eviction_score(SnapshotReason reason, size_t previous, size_t position, size_t ahead) {
  const double middle = static_cast<double>(previous + position) / 2;
  const double saved = static_cast<double>(position - previous) * (1 + middle / kAttentionDepth);
  const double per_token = reason == SnapshotReason::kRecent ? kChanceInRecentTurn : 1;
  return saved *
         (kChanceByReason.at(static_cast<size_t>(reason)) + per_token * static_cast<double>(ahead));
}

std::vector<EvictionCandidate> score_snapshots(PrefixTree& tree, const ScoringContext& context,
                                               FunctionRef<bool(const Snapshot&)> holds) {
  Scorer scorer{context, holds};
  scorer.visit(tree.root(), 0);
  return std::move(scorer.candidates);
}

}  // namespace spillway
