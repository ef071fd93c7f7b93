#include "bench/speed/peer.h"

#include <fmt/ranges.h>
#include <sys/wait.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "bench/speed/child.h"

namespace spillway {
namespace {

// Each result is printed when it is known. ik_llama.cpp prints remarks between them, so the whole
// is not JSON.
constexpr std::string_view kOpening = "  {\n";
constexpr std::string_view kClosing = "\n  }";

// Flags may list several settings. The best counts, or if cold the first, which warms the others.
PeerRun read_results(std::string_view output, const std::string& program, bool cold) {
  PeerRun run;
  for (size_t at = output.find(kOpening); at != std::string_view::npos;
       at = output.find(kOpening, at + 1)) {
    const size_t length = output.find(kClosing, at) + kClosing.size() - at;
    const Json result = parse_json(output.substr(at, length), program);
    const double tps = result.value("avg_ts", 0.0);
    std::optional<double>& best = result.value("n_gen", 0) > 0 ? run.decode_tps : run.prefill_tps;
    if (tps > best.value_or(0) && !(cold && best)) best = tps;
    run.version = result.value("build_commit", "");
  }
  return run;
}

std::string describe_end(const ChildEnd& end) {
  if (WIFSIGNALED(end.status)) return fmt::format("killed by signal {}", WTERMSIG(end.status));
  std::string_view text = end.errors;
  text = text.substr(0, text.find_last_not_of('\n') + 1);
  text = text.substr(text.rfind('\n') + 1);
  return text.empty() ? "it gave no result" : fmt::format("{:.300}", text);
}

}  // namespace

Peer::Peer(std::string program, std::vector<std::string> flags)
    : program_(std::move(program)), flags_(std::move(flags)) {
  run_child({program_, "--help"}, [&](std::string_view text) { help_ += text; });
  if (help_.find("--n-prompt") == std::string::npos) {
    throw Error("{}: not a llama-bench; give that of llama.cpp or of ik_llama.cpp", program_);
  }
}

std::vector<std::string> Peer::command(const std::filesystem::path& model, const SpeedTest& test,
                                       size_t threads) const {
  std::vector<std::string> words{program_, "-m", model.string(), "-o", "json", "-r", "1"};
  const auto add = [&](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, fmt::to_string(value)});
  };
  const auto knows = [&](const char* flag) { return help_.find(flag) != std::string::npos; };
  const auto sets_threads = [](const auto& flag) { return flag == "-t" || flag == "--threads"; };
  if (std::ranges::none_of(flags_, sets_threads)) add("-t", threads);
  // ik_llama.cpp can decode at a depth, but not prefill.
  const bool decode_only = test.depth > 0 && !knows("--n-depth");
  add("-p", decode_only ? 0 : test.prompt);
  add("-n", decode_only ? 0 : test.generate);
  if (decode_only && test.generate > 0) add("-gp", fmt::format("{},{}", test.depth, test.generate));
  if (!decode_only && test.depth > 0) add("-d", test.depth);
  if (test.cold && knows("--no-warmup")) words.emplace_back("--no-warmup");
  if (test.cold && !knows("--no-warmup")) add("-w", 0);
  words.insert(words.end(), flags_.begin(), flags_.end());
  return words;
}

PeerRun Peer::run(const std::filesystem::path& model, const SpeedTest& test, size_t threads) const {
  const std::vector<std::string> words = command(model, test, threads);
  const Stopwatch running;
  std::string output;
  std::optional<double> first_result;
  const ChildEnd end = run_child(words, [&](std::string_view text) {
    output += text;
    if (!first_result && output.find(kClosing) != std::string::npos) {
      first_result = running.seconds();
    }
  });
  if (end.status != 0 || !first_result) {
    throw Error("`{}` failed: {}", fmt::join(words, " "), describe_end(end));
  }
  PeerRun run = read_results(output, program_, test.cold);
  // At a depth, it has computed that too.
  if (test.cold && run.prefill_tps && test.depth == 0) run.launch_seconds = first_result;
  return run;
}

}  // namespace spillway
