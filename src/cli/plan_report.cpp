#include "cli/plan_report.h"

#include "base/or_null.h"
#include "bench/forecast/upgrades.h"

namespace spillway::cli {
namespace {

uint64_t whole(double bytes) { return static_cast<uint64_t>(bytes); }

Json describe_split(const BudgetSplit& memory) {
  return {{"budget", memory.budget},
          {"process", memory.process},
          {"weights", memory.weights},
          {"workspace", memory.workspace},
          {"shared", memory.shared}};
}

Json describe_vram(const Forecast& plan) {
  if (!plan.memory.vram) return nullptr;
  Json vram = describe_split(*plan.memory.vram);
  vram.erase("process");
  vram.update({{"expert_cache_bytes", plan.memory.vram->first_expert_cache},
               {"cached_share", plan.vram_share},
               {"imagined", plan.imagined_gpu}});
  return vram;
}

Json describe_download(const std::optional<DownloadSize>& size) {
  if (!size) return nullptr;
  return {{"bytes", size->total},
          {"missing_bytes", size->missing},
          {"free_bytes", size->free},
          {"fits", size->missing <= size->free}};
}

Json describe_limit(const std::optional<Limit>& limit) {
  if (!limit) return nullptr;
  return {{"tps", limit->tps}, {"limited_by", limit->limited_by}};
}

Json describe_upgrades(const Forecast& plan) {
  Json upgrades = Json::array();
  for (const auto& [flag, description, tps] : find_upgrades(plan)) {
    upgrades.push_back({{"flag", flag}, {"description", description}, {"tps", or_null(tps)}});
  }
  return upgrades;
}

}  // namespace

Json describe_plan(const Forecast& plan, const std::optional<DownloadSize>& download) {
  const Traffic& traffic = plan.traffic;
  return {{"family", plan.family},
          {"download", describe_download(download)},
          {"device", plan.devices},
          {"cpu_layers", plan.cpu_layers},
          {"threads", plan.threads},
          {"reads", plan.reads},
          {"context", plan.memory.context},
          {"model_context", plan.model_context},
          {"prefill_chunk", plan.memory.prefill_chunk},
          {"state_bytes_per_token", plan.state_bytes_per_token},
          {"memory", describe_split(plan.memory.ram)},
          {"vram", describe_vram(plan)},
          {"experts",
           {{"count", plan.experts},
            {"bytes", plan.expert_bytes},
            {"cache_bytes", plan.memory.ram.first_expert_cache},
            {"cached_share", plan.ram_share}}},
          {"decode",
           {{"vram_bytes_per_token", whole(traffic.vram)},
            {"gpu_wait_s_per_token", traffic.gpu_wait_seconds},
            {"ram_bytes_per_token", whole(traffic.ram + traffic.either)},
            {"disk_bytes_per_token", whole(traffic.disk)},
            {"vram_bytes_per_s", plan.rates.vram},
            {"pcie_bytes_per_s", plan.rates.link},
            {"ram_bytes_per_s", plan.rates.ram},
            {"disk_bytes_per_s", plan.rates.disk},
            {"tps", plan.decode.tps},
            {"limited_by", plan.decode.limited_by}}},
          {"prefill",
           {{"tokens", plan.prompt},
            {"tps", plan.prefill.tps},
            {"limited_by", plan.prefill.limited_by}}},
          {"prefill_limit", describe_limit(plan.chunk_limit)},
          {"upgrades", describe_upgrades(plan)}};
}

}  // namespace spillway::cli
