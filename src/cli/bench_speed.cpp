#include <spdlog/spdlog.h>

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "bench/speed/speed.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/speed_report.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct SpeedFlags {
  ModelFlags model;
  SpeedTest test;
  std::optional<size_t> draft;
  std::optional<std::string> routing;
  std::optional<std::string> against;
  std::vector<std::string> peer_flags;
  bool json = false;
};

Setter add_words(std::vector<std::string>& target) {
  return [&target](const std::string& text) {
    std::istringstream words(text);
    for (std::string word; words >> word;) target.push_back(word);
  };
}

void check_drafts(const SpeedFlags& flags) {
  if (flags.draft.has_value() != flags.test.acceptance.has_value()) {
    throw UsageError("--draft and --acceptance need each other");
  }
  if (!flags.draft) return;
  const double acceptance = flags.test.acceptance.value_or(0);
  const bool is_share = acceptance >= 0 && acceptance <= 1;
  if (!is_share) throw UsageError("--acceptance is from 0 to 1");
  if (flags.test.generate == 0)
    throw UsageError("--draft needs tokens to decode; raise --generate");
  if (flags.against || flags.routing) {
    throw UsageError("--draft works with neither --against nor --routing; leave it or them out");
  }
}

int run(SpeedFlags flags) {
  check_drafts(flags);
  flags.model.engine.draft = flags.draft.value_or(0);
  SpeedTest test = flags.test;
  if (test.prompt + test.generate == 0) {
    throw UsageError("--prompt and --generate are both 0; raise one of them");
  }
  if (!flags.against && !flags.peer_flags.empty()) throw UsageError("--peer-flags needs --against");
  if (flags.against && flags.routing) {
    throw UsageError("a peer cannot follow --routing; leave out one of them");
  }
  if (flags.against && flags.model.engine.ram) spdlog::warn("--ram does not bind the peer");
  std::optional<RoutingTrace> trace;
  if (flags.routing) test.routing = &trace.emplace(*flags.routing);
  std::optional<Peer> peer;
  if (flags.against) peer.emplace(*flags.against, flags.peer_flags);
  const SpeedSubject subject{flags.model.locate(),
                             std::bind_front(&ModelFlags::set_up, flags.model),
                             [](Setup setup) { return load(std::move(setup)); }};
  ProgressBar bar("Measuring", ProgressBar::Unit::kTokens);
  const SpeedResult result = measure_speed(subject, test, peer ? &*peer : nullptr, bar.callback());
  bar.clear();

  const Json report = describe_speed(test, result);
  if (flags.json) {
    print_json(report);
  } else {
    print(tabulate_speed(report));
  }
  return kSuccess;
}

}  // namespace

Command bench_speed_command() {
  const auto flags = std::make_shared<SpeedFlags>();
  const auto count = [](const char* name, std::string_view help, size_t& target, size_t least) {
    return Flag{name, "N", fmt::format("{} (default: {})", help, target), set_count(target, least)};
  };
  Command command{"speed",
                  "Time prefill and decode on random tokens",
                  {"spillway bench speed model.gguf --prompt 512 --generate 64 --ram 8G"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  command.add({
      count("--prompt", "Tokens to prefill, or 0", flags->test.prompt, 0),
      count("--generate", "Tokens to decode, or 0", flags->test.generate, 0),
      count("--runs", "Repetitions", flags->test.runs, 1),
      count("--depth", "Start from a synthetic context of this length", flags->test.depth, 0),
      {"--routing", "TRACE", "Follow a recorded trace's routing instead of the model's own",
       set_text(flags->routing)},
      {"--draft", "N", "Decode with N draft tokens from the MTP head",
       set_count(flags->draft, 0, kMaxDraft)},
      {"--acceptance", "P", "The share of those that is forced to be accepted",
       set_number<double>(flags->test.acceptance)},
      {"--cold", "", "Load again for each run, past the page cache, and time the launch too",
       set_true(flags->test.cold)},
      {"--against", "PATH", "Take turns with this llama-bench, and print ratios",
       set_text(flags->against)},
      {"--peer-flags", "TEXT", "More flags for it, such as '-rtr 1'", add_words(flags->peer_flags)},
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
