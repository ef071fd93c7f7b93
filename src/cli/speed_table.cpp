#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/byte_size.h"
#include "cli/speed_report.h"

namespace spillway::cli {
namespace {

std::string text_of(const Json& value) { return value.get<std::string>(); }

std::string list_conditions(const Json& report) {
  const Json& conditions = report["conditions"];
  std::string text = fmt::format(
      "On {}\nMachine: {}, {} threads with {}, {} of RAM\n", text_of(report["device"]),
      text_of(conditions["processor"]), conditions["threads"].get<size_t>(),
      text_of(conditions["instruction_set"]), format_bytes(conditions["installed_ram"]));
  std::vector<std::string> rates;
  for (const auto& [name, rate] : conditions["bytes_per_s"].items()) {
    if (!rate.is_null())
      rates.push_back(fmt::format("{} {}/s", name, format_bytes(rate["median"])));
  }
  text += fmt::format("Measured: {}\nBudget: {} of RAM", fmt::join(rates, ", "),
                      format_bytes(conditions["ram_budget"]));
  if (const Json& vram = conditions["vram_budget"]; !vram.is_null()) {
    text += fmt::format(", {} of VRAM", format_bytes(vram));
  }
  text += fmt::format(
      "\nRuns: {}, {}, at a depth of {}; other load {:.1f} cores\nRouting: {}\n",
      report["runs"].get<size_t>(), conditions["cold"] == true ? "cold" : "warm",
      report["depth"].get<size_t>(),
      conditions["other_cores_busy"].get<double>() + conditions["cores_stolen"].get<double>(),
      text_of(report["routing"]));
  if (const Json& draft = report["draft"]; !draft.is_null()) {
    text += fmt::format("Drafts: {} tokens, with acceptance forced to {}; {:.2f} tokens a pass\n",
                        draft["tokens"].get<size_t>(), draft["forced_acceptance"].get<double>(),
                        draft["tokens_per_pass"].get<double>());
  }
  return text;
}

// Nothing for a figure that is null.
std::string row(std::string_view label, const Json& spread, std::string_view remarks = "") {
  if (spread.is_null()) return "";
  return fmt::format("{:<17}{:>10.2f}{:>10.2f}{:>10.2f}{}\n", label, spread["median"].get<double>(),
                     spread["min"].get<double>(), spread["max"].get<double>(), remarks);
}

std::string phase_row(const Json& report, const std::string& phase) {
  const Json& limit = report[phase + "_limit"];
  if (limit.is_null()) return "";
  std::string remarks =
      fmt::format("   {:.0f}% of the limit ({})", 100 * limit["share"].get<double>(),
                  text_of(limit["limited_by"]));
  const Json& experts = report[phase + "_experts"];
  if (const Json& hits = experts["hit_rate"]; !hits.is_null()) {
    remarks += fmt::format("   expert hits {:.0f}%, {} read", 100 * hits.get<double>(),
                           format_bytes(experts["bytes_read"]));
  }
  const double in_vram = experts["vram_hits"];
  const double uses =
      in_vram + experts["copied"].get<double>() + experts["computed_on_cpu"].get<double>();
  if (uses > 0) {
    remarks += fmt::format("   in VRAM {:.0f}%, {} copied", 100 * in_vram / uses,
                           format_bytes(experts["bytes_copied"]));
  }
  return row(phase + ", tok/s", report[phase + "_tps"], remarks);
}

std::string list_times(const Json& report) {
  std::string text = fmt::format("\n{:<17}{:>10}{:>10}{:>10}{:>10}{:>10}\n", "ms for a token",
                                 "disk wait", "copy", "experts", "attention", "head");
  for (const std::string phase : {"prefill", "decode"}) {
    const Json& times = report[phase + "_time_s"];
    if (times.is_null()) continue;
    text += fmt::format("{:<17}", phase);
    for (const double seconds : times) text += fmt::format("{:>10.2f}", 1000 * seconds);
    text += '\n';
  }
  return text;
}

std::string list_gpu(const Json& gpu) {
  if (gpu.is_null()) return "";
  return fmt::format("\nA decoded token takes {:.1f} GPU kernels and {:.1f} host waits.\n",
                     gpu["kernels"].get<double>(), gpu["host_waits"].get<double>());
}

std::string list_peer(const Json& peer) {
  if (peer.is_null()) return "";
  return fmt::format("\nAgainst {}, version {}. A ratio above 1 is in Spillway's favour.\n",
                     fmt::join(peer["command"].get<std::vector<std::string>>(), " "),
                     text_of(peer["version"])) +
         row("prefill, tok/s", peer["prefill_tps"]) + row("  ratio", peer["prefill_ratio"]) +
         row("decode, tok/s", peer["decode_tps"]) + row("  ratio", peer["decode_ratio"]) +
         row("from launch, s", peer["launch_s"]) + row("  ratio", peer["launch_ratio"]);
}

}  // namespace

std::string tabulate_speed(const Json& report) {
  return list_conditions(report) +
         fmt::format("\n{:<17}{:>10}{:>10}{:>10}\n", "", "median", "min", "max") +
         phase_row(report, "prefill") + phase_row(report, "decode") +
         row("first token, s", report["ttft_s"]) + row("from launch, s", report["launch_s"]) +
         list_times(report) + list_gpu(report["decode_gpu"]) + list_peer(report["peer"]);
}

}  // namespace spillway::cli
