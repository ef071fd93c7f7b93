#include "bench/forecast/upgrades.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/byte_size.h"

namespace spillway {
namespace {

constexpr double kWorthwhileGain = 1.15;
constexpr uint64_t kFastDiskGib = 6;  // a second
constexpr auto kGpuGibs = std::to_array<uint64_t>({8, 12, 16, 24, 32, 48, 80});
// For the workspace, the state and a start on the experts.
constexpr uint64_t kGpuHeadroom = 3 * kGiB;

// The experts that neither cache has room for.
double bytes_left_on_disk(const Forecast& plan) {
  return (1 - plan.ram_share - plan.vram_share) *
         static_cast<double>(plan.memory.ram.max_expert_cache);
}

Traffic with_more_cache(const Forecast& plan, uint64_t bytes) {
  Traffic traffic = plan.traffic;
  if (traffic.disk > 0) {
    traffic.disk *= std::max(1 - static_cast<double>(bytes) / bytes_left_on_disk(plan), 0.0);
  }
  return traffic;
}

void add_quantization(const Forecast& plan, std::vector<Upgrade>& upgrades) {
  Traffic traffic = with_more_cache(plan, plan.saved_by_int4);
  traffic.ram -= static_cast<double>(plan.saved_by_int4);
  upgrades.push_back({"--dense int4", "resident weights in 4 bits, which costs some quality",
                      decode_estimate(traffic, plan.rates).tps});
}

// Smaller experts leave as much less on disk as a larger cache would.
void add_packing(const Forecast& plan, std::vector<Upgrade>& upgrades) {
  upgrades.push_back(
      {"spillway pack",
       fmt::format("experts in 4 bits, {} on disk, which costs some quality",
                   format_bytes(plan.expert_bytes - plan.saved_by_packing)),
       decode_estimate(with_more_cache(plan, plan.saved_by_packing), plan.rates).tps});
}

void add_ram(const Forecast& plan, std::vector<Upgrade>& upgrades) {
  const uint64_t budget = plan.memory.ram.budget;
  const auto add = [&](uint64_t gib, const char* description) {
    const Traffic traffic = with_more_cache(plan, gib * kGiB - budget);
    upgrades.push_back(
        {fmt::format("--ram {}G", gib), description, decode_estimate(traffic, plan.rates).tps});
  };
  const uint64_t twice = ceil_div(2 * budget, kGiB);
  const uint64_t all = ceil_div(budget + static_cast<uint64_t>(bytes_left_on_disk(plan)), kGiB);
  if (twice < all) add(twice, "twice the RAM");
  add(all, "RAM for every expert");
}

void add_disk(const Forecast& plan, std::vector<Upgrade>& upgrades) {
  MachineRates rates = plan.rates;
  rates.disk = kFastDiskGib * kGiB;
  upgrades.push_back({fmt::format("--disk-rate {}G", kFastDiskGib), "a PCIe 4.0 NVMe disk",
                      decode_estimate(plan.traffic, rates).tps});
}

// What a GPU gains in all depends on how it is filled, which takes a plan of its own.
void add_gpu(const Forecast& plan, std::vector<Upgrade>& upgrades) {
  const uint64_t weights = plan.memory.ram.weights;
  const auto* gib = std::ranges::lower_bound(kGpuGibs, ceil_div(weights + kGpuHeadroom, kGiB));
  Traffic rest = plan.traffic;
  rest.ram -= static_cast<double>(weights);
  if (gib != kGpuGibs.end() &&
      decode_estimate(rest, plan.rates).tps >= kWorthwhileGain * plan.decode.tps) {
    upgrades.push_back({fmt::format("--vram {}G", *gib), "a GPU for the resident weights"});
  }
}

}  // namespace

std::vector<Upgrade> find_upgrades(const Forecast& plan) {
  std::vector<Upgrade> upgrades;
  add_quantization(plan, upgrades);
  if (plan.traffic.disk > 0) {
    add_packing(plan, upgrades);
    add_ram(plan, upgrades);
    add_disk(plan, upgrades);
  }
  if (!plan.memory.vram) add_gpu(plan, upgrades);
  std::erase_if(upgrades, [&](const Upgrade& upgrade) {
    return upgrade.tps && *upgrade.tps < kWorthwhileGain * plan.decode.tps;
  });
  return upgrades;
}

}  // namespace spillway
