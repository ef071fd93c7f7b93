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
  std::optional<std::string> routing;
  bool json = false;
};

Json describe_spread(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"median", spread->median}, {"min", spread->min}, {"max", spread->max}};
}

Json describe_limit(const std::optional<Limit>& limit, const std::optional<Spread>& measured) {
  if (!limit || !measured) return nullptr;
  return {{"tps", limit->tps},
          {"share", measured->median / limit->tps},
          {"limited_by", limit->limited_by}};
}

void print_row(std::string_view label, const std::optional<Spread>& spread,
               const std::optional<Limit>& limit, const ExpertStats& experts) {
  if (!spread) return;
  std::string line = fmt::format("{:<15}{:>10.2f}{:>10.2f}{:>10.2f}", label, spread->median,
                                 spread->min, spread->max);
  if (limit) {
    line += fmt::format("   {:.0f}% of the limit ({})", 100 * spread->median / limit->tps,
                        limit->limited_by);
  }
  if (experts.hits + experts.misses > 0) {
    line += fmt::format("   expert hits {:.0f}%, {} read", 100 * experts.hit_rate(),
                        format_bytes(experts.bytes_read));
  }
  if (experts.gpu_uses() > 0) {
    line += fmt::format("   in VRAM {:.0f}%, {} copied", 100 * experts.vram_hit_rate(),
                        format_bytes(experts.bytes_copied));
  }
  print(line + '\n');
}

std::string describe_routing(const std::optional<RoutingTrace>& trace) {
  if (!trace) return "the model's own, on random tokens";
  return fmt::format("replayed from a trace of {}, its {} layers and {} tokens tiled",
                     trace->model(), trace->layers(), trace->tokens());
}

int run(const SpeedFlags& flags) {
  SpeedTest test = flags.test;
  if (test.prompt + test.generate == 0) {
    throw UsageError("--prompt and --generate are both 0; raise one of them");
  }
  std::optional<RoutingTrace> trace;
  if (flags.routing) test.routing = &trace.emplace(*flags.routing);
  const Checkpoint checkpoint(flags.model.locate());
  Setup setup = flags.model.set_up(checkpoint);
  const std::string devices = setup.describe_devices();
  const MachineRates rates = measure_machine(setup);
  const std::unique_ptr<Engine> engine = load(std::move(setup));
  ProgressBar bar("Measuring", ProgressBar::Unit::kTokens);
  const SpeedResult result = measure_speed(*engine, test, rates, bar.callback());
  bar.clear();

  if (flags.json) {
    print_json({{"prompt", test.prompt},
                {"generate", test.generate},
                {"runs", test.runs},
                {"depth", test.depth},
                {"device", devices},
                {"routing", describe_routing(trace)},
                {"prefill_tps", describe_spread(result.prefill_tps)},
                {"decode_tps", describe_spread(result.decode_tps)},
                {"ttft_s", describe_spread(result.ttft_s)},
                {"prefill_limit", describe_limit(result.prefill_limit, result.prefill_tps)},
                {"decode_limit", describe_limit(result.decode_limit, result.decode_tps)},
                {"prefill_experts", describe(result.prefill_experts)},
                {"decode_experts", describe(result.decode_experts)}});
  } else {
    print(fmt::format("On {}\nRouting: {}\n", devices, describe_routing(trace)));
    print(fmt::format("{:<15}{:>10}{:>10}{:>10}\n", "", "median", "min", "max"));
    print_row("prefill, tok/s", result.prefill_tps, result.prefill_limit, result.prefill_experts);
    print_row("decode, tok/s", result.decode_tps, result.decode_limit, result.decode_experts);
    print_row("first token, s", result.ttft_s, {}, {});
  }
  return kSuccess;
}

}  // namespace

Command bench_speed_command() {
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
      {"--routing", "TRACE", "Follow a recorded trace's routing instead of the model's own",
       set_text(flags->routing)},
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
