#include "bench/agent/filler.h"

#include <array>

namespace spillway::agent {
namespace {

constexpr auto kNouns = std::to_array<std::string_view>({
    "account", "batch",  "buffer", "cache",   "client", "config",  "cursor", "entry",
    "event",   "header", "index",  "invoice", "job",    "ledger",  "order",  "packet",
    "queue",   "record", "report", "request", "schema", "session", "ticket", "worker",
});
constexpr auto kVerbs = std::to_array<std::string_view>(
    {"build", "check", "close", "count", "encode", "fetch", "filter", "load", "merge", "parse",
     "print", "reset", "retry", "save", "sort", "update"});
constexpr auto kRules = std::to_array<std::string_view>({
    "- Before you $V a $N, read the code that will $V its $N.\n",
    "- Never $V more than $# lines of the $N module without running its tests.\n",
    "- If a $N fails to $V, say so plainly, and do not $V the $N again.\n",
    "- Prefer the existing helper to $V each $N over writing a new one.\n",
    "- The $N service owns the $N table, so ask before you $V it.\n",
    "- Keep functions that $V a $N under $# lines, and name them for what they return.\n",
});
constexpr auto kFunctions = std::to_array<std::string_view>({
    "def $V_$N(items, limit=$#):\n    return [$V(item.$N) for item in items[:limit]]\n\n",
    "def $V_$N(self):\n    if self.$N is None:\n        raise KeyError('no $N to $V')\n\n",
    "class_of_$N = {'$N': $#, '$N': $#, '$N': $#}\n\n",
    "def $V_all(source):\n    for row in source.$V():\n        yield row.$N * $# + row.$N\n\n",
    "# TODO: $V the $N before the $N grows past $#.\n",
});

}  // namespace

Filler::Filler(uint32_t seed, uint32_t stream) : random_(seed * 16 + stream) {}

std::string Filler::noun() { return std::string(pick(kNouns)); }
std::string Filler::instructions(size_t bytes) { return lines(kRules, bytes); }
std::string Filler::code(size_t bytes) { return lines(kFunctions, bytes); }

std::string Filler::lines(std::span<const std::string_view> patterns, size_t bytes) {
  std::string text;
  while (text.size() < bytes) {
    const std::string_view pattern = pick(patterns);
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '$') {
        text += pattern[i];
      } else if (const char kind = pattern[++i]; kind == '#') {
        text += std::to_string(number(2, 99));
      } else {
        text += kind == 'N' ? pick(kNouns) : pick(kVerbs);
      }
    }
  }
  return text;
}

}  // namespace spillway::agent
