#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "bench/quality/evaluate.h"
#include "bench/quality/report.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct Benchmark {
  const char* flag;
  const char* value;
  const char* help;
  quality::Eval (*read)(const std::filesystem::path&, const quality::EvalOptions&);
};

constexpr auto kBenchmarks = std::to_array<Benchmark>({
    {"--mmlu", "FOLDER", "MMLU's data, with test/ and dev/", quality::read_mmlu},
    {"--hellaswag", "FILE", "hellaswag_val.jsonl", quality::read_hellaswag},
    {"--arc", "FILE", "Such as ARC-Challenge-Test.jsonl", quality::read_arc},
    {"--gsm8k", "FILE", "GSM8K's test.jsonl", quality::read_gsm8k},
});

// An attempt, and its entry in the report.
constexpr size_t kBytesPerProblem = 2048;

struct QualityFlags {
  ModelFlags model;
  std::array<std::optional<std::string>, kBenchmarks.size()> paths;
  quality::EvalOptions eval;
  std::optional<std::string> against;
  bool json = false;
};

std::vector<quality::Eval> read_evals(const QualityFlags& flags) {
  std::vector<quality::Eval> evals;
  for (size_t i = 0; i < kBenchmarks.size(); ++i) {
    const std::optional<std::string>& path = flags.paths[i];
    if (!path) continue;
    evals.push_back(kBenchmarks[i].read(*path, flags.eval));
    if (evals.back().problems.empty()) throw Error("{}: has no problems to ask; check it", *path);
  }
  if (evals.empty()) throw UsageError("name a benchmark: --mmlu, --hellaswag, --arc or --gsm8k");
  return evals;
}

void print_rows(std::string_view name, const Json& marked) {
  const auto percent = [](const Json& share) { return 100 * share.get<double>(); };
  for (const auto& [metric, score] : marked["scores"].items()) {
    std::string line = fmt::format("{:<11}{:<17}{:>9}{:>8.1f}%{:>7.1f} to {:.1f}", name, metric,
                                   marked["problems"].get<size_t>(), percent(score["value"]),
                                   percent(score["low"]), percent(score["high"]));
    if (const auto change = score.find("change"); change != score.end()) {
      line += fmt::format("   change {:+.1f} ({:+.1f} to {:+.1f}): {} gained, {} lost",
                          percent(change->at("value")), percent(change->at("low")),
                          percent(change->at("high")), change->at("gained").get<size_t>(),
                          change->at("lost").get<size_t>());
    }
    print(line + '\n');
  }
}

int run(const QualityFlags& flags) {
  const std::vector<quality::Eval> evals = read_evals(flags);
  std::optional<quality::Baseline> baseline;
  if (flags.against) baseline.emplace(*flags.against, evals);
  const Checkpoint checkpoint(flags.model.locate(ModelFlags::Needs::kWeightsAndText));
  const ChatModel model(checkpoint);
  EngineOptions options = flags.model.options();
  const OfflineWork work =
      quality::measure_work(evals, model.tokenizer(), flags.model.context_limit(checkpoint).tokens);
  options.offline = work;
  options.context = work.longest;  // so that a budget that is too small is refused now
  for (const auto& eval : evals) options.set_aside += eval.problems.size() * kBytesPerProblem;
  const std::unique_ptr<Engine> engine = load(Setup(checkpoint, options, Hardware(options)));

  Json benchmarks;
  if (!flags.json) {
    print(fmt::format("{:<28}{:>9}{:>9}   {}\n", "", "problems", "right", "95% interval"));
  }
  for (const quality::Eval& eval : evals) {
    ProgressBar bar(std::string(eval.name), ProgressBar::Unit::kItems);
    const auto attempts = quality::evaluate(eval, model, *engine, [&](double done) {
      bar.update(done, static_cast<double>(eval.problems.size()));
    });
    bar.clear();
    Json& marked = benchmarks[eval.name] = quality::mark(eval, attempts);
    if (baseline) baseline->compare(eval, marked);
    if (!flags.json) print_rows(eval.name, marked);
  }
  if (flags.json) {
    print_json({{"device", engine->setup().describe_devices()},
                {"shots", flags.eval.shots},
                {"benchmarks", std::move(benchmarks)}});
  }
  return kSuccess;
}

}  // namespace

Command bench_quality_command() {
  const auto flags = std::make_shared<QualityFlags>();
  Command command{"quality",
                  "Score a model on MMLU, HellaSwag, ARC and GSM8K",
                  {"spillway bench quality model.gguf --hellaswag hellaswag_val.jsonl --limit 500"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  for (size_t i = 0; i < kBenchmarks.size(); ++i) {
    const Benchmark& benchmark = kBenchmarks[i];
    command.add({{benchmark.flag, benchmark.value, benchmark.help, set_text(flags->paths[i])}});
  }
  command.add({
      {"--gsm8k-examples", "FILE", "GSM8K's train.jsonl (default: the first of the test problems)",
       set_text(flags->eval.gsm8k_examples)},
      {"--shots", "N", "Solved examples in MMLU's and GSM8K's prompts (default: 5)",
       set_count(flags->eval.shots, 0)},
      {"--limit", "N", "Ask only the first N problems of each file",
       set_count(flags->eval.limit, 1)},
      {"--against", "FILE", "Show the change since a run whose --json was saved there",
       set_text(flags->against)},
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
