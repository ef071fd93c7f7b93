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
  bool json = false;
};

Json describe_plan(const Plan& plan) {
  return {{"family", plan.family},
          {"threads", plan.threads},
          {"reads", plan.reads},
          {"context", plan.memory.context},
          {"model_context", plan.model_context},
          {"prefill_chunk", plan.memory.prefill_chunk},
          {"state_bytes_per_token", plan.state_bytes_per_token},
          {"memory",
           {{"budget", plan.memory.budget},
            {"process", plan.memory.process},
            {"weights", plan.memory.weights},
            {"workspace", plan.memory.workspace},
            {"shared", plan.memory.shared}}},
          {"experts",
           {{"count", plan.experts},
            {"bytes", plan.expert_bytes},
            {"cache_bytes", plan.expert_cache_bytes},
            {"cached_share", plan.cached_share}}},
          {"decode",
           {{"ram_bytes_per_token", plan.ram_bytes_per_token},
            {"disk_bytes_per_token", plan.disk_bytes_per_token},
            {"ram_bytes_per_s", plan.ram_rate},
            {"disk_bytes_per_s", plan.disk_rate},
            {"tps", plan.decode_tps},
            {"limited_by", plan.limited_by}}}};
}

template <typename... Args>
void row(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  print(fmt::format("{:<21}{}\n", label, fmt::format(format, std::forward<Args>(args)...)));
}

void traffic_row(std::string_view label, uint64_t bytes, double rate) {
  row(label, "{} a token at {}/s", format_bytes(bytes), format_bytes(static_cast<uint64_t>(rate)));
}

void print_plan(const Plan& plan) {
  const MemoryPlan& memory = plan.memory;
  row("Family", "{}", plan.family);
  row("Threads", "{}", plan.threads);
  row("Reads", "{}", plan.reads);
  row("Context", "{} of the model's {} tokens, {} each", memory.context, plan.model_context,
      format_bytes(plan.state_bytes_per_token));
  row("Prefill chunk", "{} tokens", memory.prefill_chunk);
  if (plan.experts > 0) {
    row("Experts", "{}, {} on disk; {} ({:.0f}%) stay in RAM", plan.experts,
        format_bytes(plan.expert_bytes), format_bytes(plan.expert_cache_bytes),
        100 * plan.cached_share);
  }

  row("Memory budget", "{}", format_bytes(memory.budget));
  row("  program", "{}", format_bytes(memory.process));
  row("  resident weights", "{}", format_bytes(memory.weights));
  row("  workspace", "{}", format_bytes(memory.workspace));
  row(plan.experts > 0 ? "  experts and state" : "  state", "{}", format_bytes(memory.shared));

  row("Decode estimate", "{:.1f} tok/s, limited by {}", plan.decode_tps, plan.limited_by);
  traffic_row("  from RAM", plan.ram_bytes_per_token, plan.ram_rate);
  if (plan.disk_bytes_per_token > 0) {
    traffic_row("  from disk", plan.disk_bytes_per_token, plan.disk_rate);
    print("\nThe estimate assumes uniform routing. Real text reuses experts, and reads less.\n");
  }
}

int run(const PlanFlags& flags) {
  const Checkpoint checkpoint(flags.model.locate());
  const Plan plan = make_plan(checkpoint, flags.model.engine);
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
  command.add({json_flag(flags->json)});
  return command;
}

}  // namespace spillway::cli
