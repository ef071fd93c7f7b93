#include "bench/cache_misses.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>
#include <numeric>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "experts/slot_table.h"

namespace spillway {
namespace {

// Over ten times GLM-5.2's. Each takes some 500 bytes, however short the trace is.
constexpr size_t kMaxExpertsInAll = 1 << 18;

// A trace as one list of experts, in the order of their use.
struct Uses {
  // Of the tokens [first, end), the first `uncounted` of which only fill the cache.
  Uses(const RoutingTrace& trace, size_t first, size_t end, size_t uncounted)
      : experts(trace.layers() * trace.experts()),
        top_k(trace.top_k()),
        opening(uncounted * trace.layers() * top_k) {
    for (size_t token = first; token < end; ++token) {
      for (size_t layer = 0; layer < trace.layers(); ++layer) {
        for (const uint16_t expert : trace.chosen(token, layer)) {
          ids.push_back(static_cast<ExpertId>(layer * trace.experts() + expert));
        }
      }
    }
  }

  // A layer's experts are used at one time, so their order in the trace means nothing.
  uint32_t turn_of(size_t use) const { return static_cast<uint32_t>(use / top_k); }

  size_t experts;
  size_t top_k;
  size_t opening;  // uses that are not counted
  std::vector<ExpertId> ids;
};

// The engine's own table and policy, called in the order in which its pool calls them.
class EngineCache {
 public:
  EngineCache(const Usage& usage, size_t slots)
      : catalog_(equal_experts(usage)),
        policy_(usage),
        table_(catalog_, policy_, CacheShape{{{catalog_.size(), 1, 1, 1}}}, catalog_.size()),
        shares_(usage.experts_per_layer()) {
    table_.set_capacity(0, slots);
    for (const ExpertId expert : usage.hottest_first()) {
      if (usage.rate(expert) > 0 && table_.has_empty_slot(expert)) admit(expert);
    }
  }

  bool holds(ExpertId expert) const { return table_.find(expert) != nullptr; }

  void use(std::span<const ExpertId> experts) {
    std::vector<SlotTable::Lease> leases;
    std::ranges::fill(shares_, 0.0F);
    for (const ExpertId expert : experts) {
      leases.push_back(table_.lease(expert));
      shares_[expert % shares_.size()] = 1;
    }
    policy_.record(catalog_.layer_of(experts.front()), shares_);
    for (const ExpertId expert : experts) {
      if (!holds(expert)) leases.push_back(admit(expert));
    }
  }

 private:
  static ExpertCatalog equal_experts(const Usage& usage) {
    ExpertCatalog catalog;
    const std::vector<StoredExpert> layer(usage.experts_per_layer());
    for (size_t i = 0; i < usage.layers(); ++i) catalog.add_layer(layer);
    return catalog;
  }

  SlotTable::Lease admit(ExpertId expert) {
    return table_.admit(expert, false, [](const SlotTable::Slot&) { return false; });
  }

  ExpertCatalog catalog_;
  DecayedUsePolicy policy_;
  SlotTable table_;
  std::vector<float> shares_;
};

// Each use gives its expert a rank, and the cache keeps the experts whose ranks are lowest.
class RankedCache {
 public:
  RankedCache(std::vector<uint32_t> rank_of_use, size_t experts, size_t slots)
      : rank_of_use_(std::move(rank_of_use)), rank_of_expert_(experts), slots_(slots) {}

  bool holds(ExpertId expert) const { return held_.contains({rank_of_expert_[expert], expert}); }

  void use(std::span<const ExpertId> experts) {
    for (const ExpertId expert : experts) {
      uint32_t& rank = rank_of_expert_[expert];
      held_.erase({rank, expert});
      rank = rank_of_use_[uses_++];
      held_.emplace(rank, expert);
    }
    while (held_.size() > slots_) held_.erase(std::prev(held_.end()));
  }

 private:
  std::vector<uint32_t> rank_of_use_;
  std::vector<uint32_t> rank_of_expert_;
  std::set<std::pair<uint32_t, ExpertId>> held_;
  size_t slots_;
  size_t uses_ = 0;
};

// Holds the experts with the highest scores for good; of equal ones, the first.
class FixedCache {
 public:
  FixedCache(const std::vector<size_t>& scores, size_t slots) : held_(scores.size()) {
    std::vector<ExpertId> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](ExpertId a, ExpertId b) {
      return std::pair(scores[b], a) < std::pair(scores[a], b);
    });
    for (const ExpertId expert : std::span(order).first(slots)) held_[expert] = true;
  }

  bool holds(ExpertId expert) const { return held_[expert]; }
  void use(std::span<const ExpertId> /*experts*/) {}

 private:
  std::vector<bool> held_;
};

std::vector<uint32_t> latest_first(const Uses& uses) {
  std::vector<uint32_t> ranks(uses.ids.size());
  for (size_t use = 0; use < ranks.size(); ++use) {
    ranks[use] = uses.turn_of(ranks.size()) - uses.turn_of(use);
  }
  return ranks;
}

std::vector<uint32_t> next_uses(const Uses& uses) {
  std::vector<uint32_t> ranks(uses.ids.size());
  std::vector<uint32_t> next(uses.experts, std::numeric_limits<uint32_t>::max());
  for (size_t use = ranks.size(); use-- > 0;) {
    ranks[use] = std::exchange(next[uses.ids[use]], uses.turn_of(use));
  }
  return ranks;
}

std::vector<size_t> opening_counts(const Uses& uses) {
  std::vector<size_t> counts(uses.experts);
  for (const ExpertId expert : std::span(uses.ids).first(uses.opening)) ++counts[expert];
  return counts;
}

Usage usage_until(const RoutingTrace& trace, size_t end) {
  Usage usage(trace.layers(), trace.experts());
  std::vector<float> shares(trace.experts());
  for (size_t token = 0; token < end; ++token) {
    for (size_t layer = 0; layer < trace.layers(); ++layer) {
      std::ranges::fill(shares, 0.0F);
      for (const uint16_t expert : trace.chosen(token, layer)) shares[expert] = 1;
      usage.record(layer, shares);
    }
  }
  return usage;
}

double miss_rate(const Uses& uses, auto cache) {
  size_t misses = 0;
  for (size_t first = 0; first < uses.ids.size(); first += uses.top_k) {
    const auto experts = std::span(uses.ids).subspan(first, uses.top_k);
    if (first >= uses.opening) {
      misses += std::ranges::count_if(experts, [&](ExpertId id) { return !cache.holds(id); });
    }
    cache.use(experts);
  }
  return static_cast<double>(misses) / static_cast<double>(uses.ids.size() - uses.opening);
}

}  // namespace

MissRates replay_misses(const RoutingTrace& trace, size_t slots) {
  if (trace.tokens() <= kOpeningTokens) {
    throw Error("{}: it has {} tokens, and the first {} only fill the cache; give a longer trace",
                trace.path().string(), trace.tokens(), kOpeningTokens);
  }
  if (trace.layers() * trace.experts() > kMaxExpertsInAll) {
    throw Error("{}: {} layers of {} experts pass the limit of {} in all; give a smaller trace",
                trace.path().string(), trace.layers(), trace.experts(), kMaxExpertsInAll);
  }
  const Uses uses(trace, 0, trace.tokens(), kOpeningTokens);
  require(slots <= uses.experts, "a cache has more slots than there are experts");
  const size_t half = trace.tokens() / 2;
  const Uses restarted(trace, half, std::min(half + kOpeningTokens, trace.tokens()), 0);
  const Usage none = usage_until(trace, 0);

  const Stopwatch replaying;
  const double engine = miss_rate(uses, EngineCache(none, slots));
  const double seconds = replaying.seconds();
  return {
      .engine = engine,
      .lru = miss_rate(uses, RankedCache(latest_first(uses), uses.experts, slots)),
      .by_layer = miss_rate(uses, FixedCache(std::vector<size_t>(uses.experts), slots)),
      .from_opening = miss_rate(uses, FixedCache(opening_counts(uses), slots)),
      .belady = miss_rate(uses, RankedCache(next_uses(uses), uses.experts, slots)),
      .cold_start = miss_rate(restarted, EngineCache(none, slots)),
      .learned_start = miss_rate(restarted, EngineCache(usage_until(trace, half), slots)),
      .engine_seconds = seconds / static_cast<double>(trace.tokens()),
  };
}

}  // namespace spillway
