#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_size.h"
#include "bench/speed.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct SpeedFlags {
  ModelFlags model;
  SpeedTest test;
  bool json = false;
};

Json describe_spread(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"median", spread->median}, {"min", spread->min}, {"max", spread->max}};
}

void print_row(std::string_view label, const std::optional<Spread>& spread,
               const ExpertStats& experts) {
  if (!spread) return;
  std::string line = fmt::format("{:<15}{:>10.2f}{:>10.2f}{:>10.2f}", label, spread->median,
                                 spread->min, spread->max);
  if (experts.hits + experts.misses > 0) {
    line += fmt::format("   expert hits {:.0f}%, {} read", 100 * experts.hit_rate(),
                        format_bytes(experts.bytes_read));
  }
  print(line + '\n');
}

int run(const SpeedFlags& flags) {
  const SpeedTest& test = flags.test;
  if (test.prompt + test.generate == 0) {
    throw UsageError("--prompt and --generate are both 0; raise one of them");
  }
  const Checkpoint checkpoint(flags.model.locate());
  const std::unique_ptr<Engine> engine = flags.model.load(checkpoint);
  ProgressBar bar("Measuring", ProgressBar::Unit::kTokens);
  const SpeedResult result = measure_speed(*engine, test, bar.callback());
  bar.clear();

  if (flags.json) {
    print_json({{"prompt", test.prompt},
                {"generate", test.generate},
                {"runs", test.runs},
                {"depth", test.depth},
                {"prefill_tps", describe_spread(result.prefill_tps)},
                {"decode_tps", describe_spread(result.decode_tps)},
                {"ttft_s", describe_spread(result.ttft_s)},
                {"prefill_experts", describe(result.prefill_experts)},
                {"decode_experts", describe(result.decode_experts)}});
  } else {
    print(fmt::format("{:<15}{:>10}{:>10}{:>10}\n", "", "median", "min", "max"));
    print_row("prefill, tok/s", result.prefill_tps, result.prefill_experts);
    print_row("decode, tok/s", result.decode_tps, result.decode_experts);
    print_row("first token, s", result.ttft_s, {});
  }
  return kSuccess;
}

Command speed_command() {
  const auto flags = std::make_shared<SpeedFlags>();
  const auto count = [](const char* name, std::string_view help, size_t& target, size_t least) {
    return Flag{name, "N", fmt::format("{} (default: {})", help, target), set_count(target, least)};
  };
  Command command{"speed", "Time prefill and decode on random tokens", flags->model.flags(),
                  [flags] { return run(*flags); }};
  command.add({
      count("--prompt", "Tokens to prefill, or 0", flags->test.prompt, 0),
      count("--generate", "Tokens to decode, or 0", flags->test.generate, 0),
      count("--runs", "Repetitions", flags->test.runs, 1),
      count("--depth", "Start from a synthetic context of this length", flags->test.depth, 0),
      json_flag(flags->json),
  });
  return command;
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Measure this machine",
          .subcommands = {speed_command(), bench_synth_command()}};
}

}  // namespace spillway::cli
