#include "engine/plan.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/byte_size.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/setters.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct PlanFlags {
  ModelFlags model;
  WhatIf what_if;
  bool json = false;
};

uint64_t whole(double bytes) { return static_cast<uint64_t>(bytes); }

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

Json describe_plan(const Plan& plan) {
  const Traffic& traffic = plan.traffic;
  return {{"family", plan.family},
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
            {"ram_bytes_per_token", whole(traffic.ram + traffic.either)},
            {"disk_bytes_per_token", whole(traffic.disk)},
            {"vram_bytes_per_s", plan.rates.vram},
            {"pcie_bytes_per_s", plan.rates.link},
            {"ram_bytes_per_s", plan.rates.ram},
            {"disk_bytes_per_s", plan.rates.disk},
            {"tps", plan.decode.tps},
            {"limited_by", plan.decode.limited_by}}},
          {"prefill_limit",
           plan.prefill ? Json{{"tps", plan.prefill->tps}, {"limited_by", plan.prefill->limited_by}}
                        : Json()}};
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

void print_plan(const Plan& plan) {
  const MemoryPlan& memory = plan.memory;
  row("Family", "{}", plan.family);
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

  row("Decode estimate", "{:.1f} tok/s, limited by {}", plan.decode.tps, plan.decode.limited_by);
  print_traffic("  from VRAM", plan.traffic.vram, plan.rates.vram);
  print_traffic("  from RAM", plan.traffic.ram + plan.traffic.either, plan.rates.ram);
  print_traffic("  from disk", plan.traffic.disk, plan.rates.disk);
  if (plan.prefill) {
    row("Prefill limit", "{:.0f} tok/s, limited by {}; PCIe moves {}/s", plan.prefill->tps,
        plan.prefill->limited_by, format_bytes(whole(plan.rates.link)));
  }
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

int run(const PlanFlags& flags) {
  const Checkpoint checkpoint(flags.model.locate());
  const Plan plan = make_plan(checkpoint, flags.model.options(), flags.what_if);
  if (flags.json) {
    print_json(describe_plan(plan));
  } else {
    print_plan(plan);
  }
  return kSuccess;
}

}  // namespace

Command plan_command() {
  const auto flags = std::make_shared<PlanFlags>();
  Command command{"plan", "Show what would go where, and the speed to expect, without loading",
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
