#include "engine/plan.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_size.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/preview.h"
#include "cli/setters.h"
#include "cli/terminal.h"
#include "engine/upgrades.h"

namespace spillway::cli {
namespace {

struct PlanFlags {
  ModelFlags model;
  WhatIf what_if;
  bool json = false;
};

uint64_t whole(double bytes) { return static_cast<uint64_t>(bytes); }

std::string format_tps(double tps) { return fmt::format("{:.{}f}", tps, tps < 1 ? 2 : 1); }

Json describe_spending(const Spending& memory) {
  return {{"budget", memory.budget},
          {"process", memory.process},
          {"weights", memory.weights},
          {"workspace", memory.workspace},
          {"shared", memory.shared}};
}

Json describe_vram(const Plan& plan) {
  if (!plan.memory.vram) return nullptr;
  Json vram = describe_spending(*plan.memory.vram);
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

Json describe_upgrades(const Plan& plan) {
  Json upgrades = Json::array();
  for (const auto& [flag, description, tps] : find_upgrades(plan)) {
    upgrades.push_back(
        {{"flag", flag}, {"description", description}, {"tps", tps ? Json(*tps) : Json()}});
  }
  return upgrades;
}

Json describe_plan(const Plan& plan, const std::optional<DownloadSize>& download) {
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
          {"memory", describe_spending(plan.memory.ram)},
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

template <typename... Args>
void row(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  print(fmt::format("{:<21}{}\n", label, fmt::format(format, std::forward<Args>(args)...)));
}

void print_spending(std::string_view label, const Spending& memory, double expert_share) {
  row(label, "{}", format_bytes(memory.budget));
  if (memory.process > 0) row("  program", "{}", format_bytes(memory.process));
  row("  resident weights", "{}", format_bytes(memory.weights));
  row("  workspace", "{}", format_bytes(memory.workspace));
  if (memory.max_expert_cache == 0) {
    row("  state", "{}", format_bytes(memory.shared));
  } else {
    row("  experts and state", "{}, with room for {:.0f}% of the experts",
        format_bytes(memory.shared), 100 * expert_share);
  }
}

void print_traffic(std::string_view label, double bytes, double rate) {
  if (bytes == 0) return;
  row(label, "{} a token at {}/s", format_bytes(whole(bytes)), format_bytes(whole(rate)));
}

void print_download(const DownloadSize& size, uint64_t saved_by_packing) {
  row("Download", "{}; the disk has {} free", format_bytes(size.missing), format_bytes(size.free));
  if (size.missing <= size.free) return;
  row("  does not fit", "free {} more, or set HF_HOME to another disk",
      format_bytes(size.missing - size.free));
  if (saved_by_packing == 0) return;
  row("  packed", "`spillway pack` needs at most {}", format_bytes(size.total - saved_by_packing));
}

void print_upgrades(const Plan& plan) {
  const std::vector<Upgrade> upgrades = find_upgrades(plan);
  if (!upgrades.empty()) print("Faster with\n");
  for (const auto& [flag, description, tps] : upgrades) {
    row("  " + flag, "{}{}", description,
        tps ? fmt::format(": about {} tok/s", format_tps(*tps)) : "");
  }
}

void print_plan(const Plan& plan, const std::optional<DownloadSize>& download) {
  const MemoryPlan& memory = plan.memory;
  row("Family", "{}", plan.family);
  if (download) print_download(*download, plan.saved_by_packing);
  row("Runs on", "{}", plan.devices);
  row("Threads", "{}", plan.threads);
  row("Reads", "{}", plan.reads);
  row("Context", "{} of the model's {} tokens, {} each", memory.context, plan.model_context,
      format_bytes(plan.state_bytes_per_token));
  row("Prefill chunk", "{} tokens", memory.prefill_chunk);
  if (plan.experts > 0) {
    row("Experts", "{}, {} on disk", plan.experts, format_bytes(plan.expert_bytes));
  }
  if (memory.vram) print_spending("VRAM budget", *memory.vram, plan.vram_share);
  print_spending("RAM budget", memory.ram, plan.ram_share);

  row("Decode estimate", "{} tok/s, limited by {}", format_tps(plan.decode.tps),
      plan.decode.limited_by);
  print_traffic("  from VRAM", plan.traffic.vram, plan.rates.vram);
  print_traffic("  from RAM", plan.traffic.ram + plan.traffic.either, plan.rates.ram);
  print_traffic("  from disk", plan.traffic.disk, plan.rates.disk);
  if (plan.traffic.gpu_wait_seconds > 0) {
    row("  the GPU waits", "{:.1f} ms a token", 1000 * plan.traffic.gpu_wait_seconds);
  }
  if (const std::optional<Limit>& limit = plan.chunk_limit) {
    row("Prefill limit", "{:.0f} tok/s, limited by {}; PCIe moves {}/s", limit->tps,
        limit->limited_by, format_bytes(whole(plan.rates.link)));
  } else {
    row("Prefill estimate", "{} tok/s for {} tokens, limited by {}", format_tps(plan.prefill.tps),
        plan.prompt, plan.prefill.limited_by);
  }
  print_upgrades(plan);
  if (plan.traffic.disk + plan.traffic.either > 0) {
    print("\nThe estimate assumes uniform routing. Real text reuses experts, and reads less.\n");
  }
  if (plan.imagined_gpu) print("The GPU's rates are assumed: see --vram-rate and --pcie-rate.\n");
}

Flag rate_flag(std::string name, std::string_view of, std::optional<uint64_t>& rate) {
  const auto set = [&rate](const std::string& size) {
    rate = parse_bytes(size);
    if (rate == 0) throw Error("give a rate above 0");
  };
  return {std::move(name), "SIZE", fmt::format("What if {} moved this much a second", of), set};
}

void show(const PlanFlags& flags, const Plan& plan, const std::optional<DownloadSize>& download) {
  if (flags.json) {
    print_json(describe_plan(plan, download));
  } else {
    print_plan(plan, download);
  }
}

int run(const PlanFlags& flags) {
  const EngineOptions options = flags.model.options();
  if (const auto path = find_model(flags.model.model, HubSettings::from_environment())) {
    show(flags, make_plan(Checkpoint(*path), options, flags.what_if), std::nullopt);
  } else {
    preview(flags.model.model, [&](const Preview& remote) {
      WhatIf what_if = flags.what_if;
      what_if.disk_sample = &remote.disk_sample;
      show(flags, make_plan(remote.skeleton, options, what_if), remote.size);
    });
  }
  return kSuccess;
}

}  // namespace

Command plan_command() {
  const auto flags = std::make_shared<PlanFlags>();
  Command command{
      "plan", "Show what would go where, and the speed to expect, without loading or downloading",
      flags->model.flags(), [flags] { return run(*flags); }};
  command.add({
      rate_flag("--ram-rate", "RAM", flags->what_if.ram_rate),
      rate_flag("--disk-rate", "the disk", flags->what_if.disk_rate),
      rate_flag("--vram-rate", "VRAM", flags->what_if.vram_rate),
      rate_flag("--pcie-rate", "PCIe", flags->what_if.link_rate),
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
