#include "engine/memory/memory_manager.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <utility>

#include "base/arithmetic.h"
#include "base/machine.h"

namespace spillway {
namespace {

constexpr auto kWatchPeriod = std::chrono::milliseconds(50);
// Pressure cannot wait. Room to grow into can.
constexpr size_t kPeriodsPerMeasurement = 20;

MemoryTier::Limits limits_of(std::string_view flag, const BudgetSplit& split, uint64_t reserve) {
  return {flag, split.shared, reserve, split.min_expert_cache, split.max_expert_cache};
}

MemoryUse use_of(const BudgetSplit& split, const MemoryTier& tier) {
  return {split.budget, split.weights, tier.cache_bytes(), tier.state_bytes()};
}

}  // namespace

MemoryManager::MemoryManager(const Setup& setup, ExpertPool& experts) : setup_(setup) {
  tiers_.emplace_back(
      limits_of("--ram", setup.plan.ram, setup.ram_reserve),
      MemoryTier::Hooks{[] { return available_memory(); }, [&] { return experts.ram_bytes(); },
                        [&](uint64_t bytes) { experts.resize_ram(bytes); }},
      mutex_);
  if (const Hardware& hardware = setup.hardware; setup.plan.vram && hardware.gpu_info) {
    MemoryTier::Limits vram = limits_of("--vram", *setup.plan.vram, hardware.gpu_info->reserve);
    vram.pools_state = true;
    // The plan left out what other programs had then, which they may give up.
    vram.budget += setup.options.vram.value_or(hardware.gpu_info->total) - setup.plan.vram->budget;
    tiers_.emplace_back(vram,
                        MemoryTier::Hooks{[&] { return hardware.gpu->free_memory(); },
                                          [&] { return experts.vram_bytes(); },
                                          [&](uint64_t bytes) { experts.resize_vram(bytes); }},
                        mutex_);
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void MemoryManager::poll() {
  if (is_due_) measure_free_memory();
}

void MemoryManager::fit_caches() {
  for (MemoryTier& tier : tiers_) tier.fit_cache();
}

void MemoryManager::rebalance() {
  for (MemoryTier& tier : tiers_) tier.trim_pool(0);
  measure_free_memory();
  fit_caches();
}

void MemoryManager::apply(const Budgets& budgets) {
  if (budgets.ram) ram().set_budget(setup_.plan.ram.shared);
  if (budgets.vram && setup_.plan.vram) fastest().set_budget(setup_.plan.vram->shared);
  rebalance();
}

void MemoryManager::measure_free_memory() {
  is_due_ = false;
  for (MemoryTier& tier : tiers_) tier.measure_free_memory();
}

void MemoryManager::watch(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock sleeping(mutex);
  std::condition_variable_any stopped;
  const auto is_stopping = [&] { return stop.stop_requested(); };
  for (size_t period = 1; !stopped.wait_for(sleeping, stop, kWatchPeriod, is_stopping); ++period) {
    if (period % kPeriodsPerMeasurement == 0) is_due_ = true;
    try {
      if (std::ranges::none_of(tiers_, &MemoryTier::under_pressure)) continue;
      is_due_ = true;
      if (const Busy idle(mutex_, std::try_to_lock); idle) measure_free_memory();
    } catch (const std::exception&) {
      is_due_ = true;  // the engine's thread will meet the same failure, and can report it
    }
  }
}

MemoryUse MemoryManager::ram_use() const {
  const Busy busy = mark_busy();
  return use_of(setup_.plan.ram, tiers_.front());
}

std::optional<MemoryUse> MemoryManager::vram_use() const {
  const Busy busy = mark_busy();
  if (!setup_.plan.vram) return std::nullopt;
  return use_of(*setup_.plan.vram, tiers_.back());
}

const Footprint& MemoryManager::footprint_in(const MemoryTier& tier) const {
  return &tier != &tiers_.front() && setup_.vram ? setup_.vram->footprint : setup_.ram.footprint;
}

// With room for each sequence's snapshots.
uint64_t MemoryManager::bytes_for(const Load& load, const MemoryTier& tier) const {
  uint64_t bytes = &tier == &tiers_.front() ? load.host_bytes : 0;
  for (const size_t length : load.lengths) bytes += footprint_in(tier).state(length);
  return bytes;
}

bool MemoryManager::has_room_for(const Load& load) const {
  return std::ranges::all_of(
      tiers_, [&](const MemoryTier& tier) { return bytes_for(load, tier) <= tier.state_limit(); });
}

bool MemoryManager::is_over_budget() const {
  return std::ranges::any_of(
      tiers_, [](const MemoryTier& tier) { return tier.state_bytes() > tier.state_limit(); });
}

bool MemoryManager::can_spare(const Load& load, ptrdiff_t snapshots) const {
  return std::ranges::all_of(tiers_, [&](const MemoryTier& tier) {
    const Footprint& footprint = footprint_in(tier);
    // Only one request's snapshots come on top of the prefix cache's share. Otherwise many
    // concurrent requests would let it crowd out the experts.
    const uint64_t shared = minus(load.lengths.size(), 1) * Footprint::kSnapshotsPerSequence *
                            footprint.recurrent_state;
    const uint64_t running = bytes_for(load, tier) - shared;
    const uint64_t allowed = running + tier.spare_for_state(running);
    const auto more = snapshots * static_cast<int64_t>(footprint.recurrent_state);
    return std::cmp_less_equal(static_cast<int64_t>(tier.state_bytes()) + more,
                               std::min(allowed, tier.state_limit()));
  });
}

size_t MemoryManager::snapshots_at_no_cost() const {
  size_t count = SIZE_MAX;
  for (const MemoryTier& tier : tiers_) {
    const uint64_t each = footprint_in(tier).recurrent_state;
    if (each > 0) count = std::min<size_t>(count, tier.unused_bytes() / each);
  }
  return count;
}

bool MemoryManager::has_headroom() const {
  return std::ranges::all_of(tiers_, [&](const MemoryTier& tier) {
    const Footprint& footprint = footprint_in(tier);
    return tier.state_bytes() + footprint.recurrent_state + footprint.state(1) <=
           tier.state_limit();
  });
}

double MemoryManager::occupancy() const {
  double most = 0;
  for (const MemoryTier& tier : tiers_) most = std::max(most, tier.occupancy());
  return most;
}

}  // namespace spillway
