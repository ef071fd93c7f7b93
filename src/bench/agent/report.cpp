#include "bench/agent/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/or_null.h"
#include "bench/quantile.h"

namespace spillway::agent {
namespace {

using Turns = std::span<const PlayedTurn>;

constexpr std::array kWatchdogSeconds = {120, 600};
constexpr std::array kKindNames = {"opening", "later", "side"};

Json first_tokens(Turns turns, bool opening) {
  std::vector<double> seconds;
  for (const PlayedTurn& turn : turns) {
    if ((turn.kind == TurnKind::kOpening) == opening) seconds.push_back(turn.answer.first_token);
  }
  if (seconds.empty()) return nullptr;
  return {{"median", quantile(seconds, 0.5)},
          {"p95", quantile(seconds, 0.95)},
          {"worst", quantile(seconds, 1)}};
}

std::optional<double> decode_rate(Turns turns) {
  double tokens = 0;
  double seconds = 0;
  for (const PlayedTurn& turn : turns) {
    const Answer& answer = turn.answer;
    // One that came in a single piece says nothing of the rate.
    if (!answer.generated_tokens || answer.pieces < 2) continue;
    tokens += static_cast<double>(minus(*answer.generated_tokens, 1));
    seconds += answer.last_token - answer.first_token;
  }
  return tokens > 0 ? std::optional(tokens / seconds) : std::nullopt;
}

std::optional<size_t> computed(const PlayedTurn& turn) {
  const Answer& answer = turn.answer;
  if (!answer.prompt_tokens || !answer.cached_tokens) return std::nullopt;
  return minus(*answer.prompt_tokens, *answer.cached_tokens);
}

Json total(Turns turns, auto count_of) {
  size_t sum = 0;
  for (const PlayedTurn& turn : turns) {
    const std::optional<size_t> count = std::invoke(count_of, turn);
    if (!count) return nullptr;
    sum += *count;
  }
  return sum;
}

Json describe(const PlayedTurn& turn) {
  const Answer& answer = turn.answer;
  return {{"kind", kKindNames[static_cast<size_t>(turn.kind)]},
          {"ttft_s", answer.first_token},
          {"seconds", answer.last_token},
          {"prompt_tokens", or_null(answer.prompt_tokens)},
          {"cached_tokens", or_null(answer.cached_tokens)},
          {"generated_tokens", or_null(answer.generated_tokens)}};
}

struct Line {
  const char* label;
  const char* pointer;
  int decimals;
};

constexpr auto kLines = std::to_array<Line>({
    {"Opening turn: first token, s", "/opening_ttft_s/worst", 2},
    {"Later turns: median, s", "/later_ttft_s/median", 2},
    {"  p95", "/later_ttft_s/p95", 2},
    {"  worst", "/later_ttft_s/worst", 2},
    {"Killed after 120 s of silence", "/killed/120", 0},
    {"  after 600 s", "/killed/600", 0},
    {"Prompt tokens computed", "/computed_tokens", 0},
    {"  recomputed, at least", "/recomputed_tokens", 0},
    {"Decode, tok/s", "/decode_tps", 2},
    {"  relative to single-turn", "/relative_decode", 2},
    {"Tasks completed", "/completed", 0},
    {"  of", "/attempted", 0},
});

}  // namespace

Json summarize(Turns turns, Turns single_turn) {
  Json killed;
  for (const int seconds : kWatchdogSeconds) {
    killed[std::to_string(seconds)] = std::ranges::count_if(
        turns, [&](const PlayedTurn& turn) { return turn.answer.longest_silence > seconds; });
  }
  const std::optional<double> rate = decode_rate(turns);
  const std::optional<double> single_rate = decode_rate(single_turn);
  Json summary = {{"opening_ttft_s", first_tokens(turns, true)},
                  {"later_ttft_s", first_tokens(turns, false)},
                  {"killed", killed},
                  {"computed_tokens", total(turns, computed)},
                  {"recomputed_tokens", total(turns, &PlayedTurn::recomputed)},
                  {"decode_tps", or_null(rate)},
                  {"relative_decode", rate && single_rate ? Json(*rate / *single_rate) : Json()},
                  {"requests", Json::array()}};
  for (const PlayedTurn& turn : turns) summary["requests"].push_back(describe(turn));
  return summary;
}

std::string tabulate(const Json& workloads) {
  std::string text = fmt::format("{:<30}", "");
  for (const auto& [name, summary] : workloads.items()) text += fmt::format("{:>10}", name);
  for (const auto& [label, pointer, decimals] : kLines) {
    text += fmt::format("\n{:<30}", label);
    for (const Json& summary : workloads) {
      const Json::json_pointer path(pointer);
      text += summary.contains(path) && summary[path].is_number()
                  ? fmt::format("{:>10.{}f}", summary[path].get<double>(), decimals)
                  : fmt::format("{:>10}", "-");
    }
  }
  return text + '\n';
}

}  // namespace spillway::agent
