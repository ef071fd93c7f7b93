#include <string>
#include <string_view>
#include <vector>

#include "base/byte_size.h"
#include "bench/forecast/upgrades.h"
#include "cli/plan_report.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

uint64_t whole(double bytes) { return static_cast<uint64_t>(bytes); }

std::string format_tps(double tps) { return fmt::format("{:.{}f}", tps, tps < 1 ? 2 : 1); }

template <typename... Args>
void row(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  print(fmt::format("{:<21}{}\n", label, fmt::format(format, std::forward<Args>(args)...)));
}

void print_split(std::string_view label, const BudgetSplit& memory, double expert_share) {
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

void print_upgrades(const Forecast& plan) {
  const std::vector<Upgrade> upgrades = find_upgrades(plan);
  if (!upgrades.empty()) print("Faster with\n");
  for (const auto& [flag, description, tps] : upgrades) {
    row("  " + flag, "{}{}", description,
        tps ? fmt::format(": about {} tok/s", format_tps(*tps)) : "");
  }
}

}  // namespace

void print_plan(const Forecast& plan, const std::optional<DownloadSize>& download) {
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
  if (memory.vram) print_split("VRAM budget", *memory.vram, plan.vram_share);
  print_split("RAM budget", memory.ram, plan.ram_share);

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

}  // namespace spillway::cli
