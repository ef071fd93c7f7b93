#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/stopwatch.h"
#include "batch/job.h"
#include "chat/plain_text.h"
#include "cli/answer_flags.h"
#include "cli/command.h"
#include "cli/expert_report.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/terminal.h"
#include "text/tokenizer/unicode.h"

namespace spillway::cli {
namespace {

constexpr size_t kMaxLabels = 256;

struct BatchFlags {
  ModelFlags model;
  AnswerFlags answer;
  batch::Input input;
  std::string output;
  std::vector<std::string> labels;
  std::optional<std::string> schema;
  bool json = false;
};

std::string parse_prompt(const std::string& value) {
  std::string prompt = plain_text(value, "its value");
  const batch::PromptTemplate checked(prompt);
  return prompt;
}

std::vector<std::string> parse_labels(const std::string& value) {
  const std::string text = plain_text(value, "its value");
  std::vector<std::string> labels;
  for (const auto part : std::views::split(text, ',')) {
    const std::string_view label = trim({part.begin(), part.end()});
    if (label.empty() || std::ranges::count(labels, label) > 0) {
      throw Error("{:?} is blank or is given twice", label);
    }
    labels.emplace_back(label);
  }
  if (labels.size() < 2 || labels.size() > kMaxLabels) {
    throw Error("give 2 to {} labels, with commas between them", kMaxLabels);
  }
  return labels;
}

batch::Shard parse_shard(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) throw Error("write it as K/N, such as 2/8");
  const batch::Shard shard{parse_number<size_t>(text.substr(0, slash)),
                           parse_number<size_t>(text.substr(slash + 1))};
  if (shard.index < 1 || shard.index > shard.count) throw Error("K runs from 1 to N");
  return shard;
}

batch::JobSpec make_spec(const BatchFlags& flags) {
  const AnswerFlags& answer = flags.answer;
  if (!flags.labels.empty() && (flags.schema || answer.conversation.think == true ||
                                answer.max_tokens || !answer.stop.empty())) {
    throw UsageError("--labels generates nothing; drop --schema, --think, --max-tokens and --stop");
  }
  if (flags.schema && !answer.stop.empty()) {
    throw UsageError("--stop could cut short the JSON that --schema asks for; drop one");
  }
  std::optional<Json> schema;
  if (flags.schema) schema = parse_json(read_plain_text(*flags.schema), *flags.schema);
  batch::Input input = flags.input;
  // The system's folder for temporary files is often in RAM.
  input.scratch = std::filesystem::absolute(flags.output).parent_path();
  return {std::move(input),
          {answer.conversation, flags.labels, std::move(schema), answer.sampling, answer.max_tokens,
           answer.stop},
          flags.output};
}

std::string summarize(const batch::Tally& written, bool has_labels) {
  std::string summary = fmt::format("{} items, {} with an error", written.lines, written.errors);
  if (has_labels) {
    summary += fmt::format(", {} with a low coverage (under {})", written.low_coverage,
                           batch::kLowCoverage);
  }
  return summary;
}

int run(const BatchFlags& flags) {
  const batch::JobSpec spec = make_spec(flags);
  const batch::InputScan scan = batch::scan(spec);
  const Checkpoint checkpoint(flags.model.locate(ModelFlags::Needs::kWeightsAndText));
  ChatModel model(checkpoint);
  batch::check_instructions(spec, scan, model);
  batch::ShardJob job(spec, scan, checkpoint, model, flags.model.options());
  const size_t done_before = job.written().lines;

  OfflineWorker::Totals totals;
  ExpertStats experts;
  double seconds = 0;
  if (done_before < scan.items) {
    Setup setup = job.set_up(flags.model.context_limit(checkpoint).tokens);
    if (scan.unreadable > 0) {
      spdlog::warn("{}: {} of {} items cannot be read, and get error lines; the first: {}",
                   spec.input.path.string(), scan.unreadable, scan.items, scan.first_problem);
    }
    if (done_before > 0) spdlog::info("going on after {} of {} items", done_before, scan.items);
    const std::unique_ptr<Engine> engine = load(std::move(setup));
    ProgressBar bar("Working", ProgressBar::Unit::kItems);
    const Stopwatch working;
    totals =
        job.run(*engine, [&](double done) { bar.update(done, static_cast<double>(scan.items)); });
    seconds = working.seconds();
    experts = engine->expert_stats();
  }

  const batch::Tally& written = job.written();
  if (flags.json) {
    print_json({{"items", scan.items},
                {"errors", written.errors},
                {"low_coverage", written.low_coverage},
                {"done_before", done_before},
                {"tokens", totals.tokens},
                {"passes", totals.passes},
                {"seconds", seconds},
                {"experts", describe_experts(experts)}});
  } else {
    print(fmt::format("{}: {}\n", flags.output, summarize(written, !flags.labels.empty())));
  }
  return kSuccess;
}

}  // namespace

Command batch_command() {
  const auto flags = std::make_shared<BatchFlags>();
  Command command{"batch",
                  "Answer or label many items from a file, resumably",
                  {"spillway batch model.gguf notes.csv out.jsonl --labels Yes,No --prompt 'Is "
                   "this urgent? {text}'"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  batch::Input& input = flags->input;
  command.add({
      {"IN", "", "JSON Lines, a .csv or .tsv file, or a folder of text files", set_text(input.path),
       Flag::Use::kRequired},
      {"OUT", "", "Gets a line of JSON for each item; the same command goes on with it",
       set_text(flags->output), Flag::Use::kRequired},
      {"--prompt", "TEXT", "The message, with {field} for an item's fields (default: {text})",
       [&input](const std::string& text) { input.prompt = parse_prompt(text); }},
      {"--id", "FIELD", "The field that names an item (default: id, or else its number)",
       [&input](const std::string& text) { input.id_field = plain_text(text, "its value"); }},
      {"--labels", "A,B,...", "Give the probability of each, instead of generating",
       [&labels = flags->labels](const std::string& text) { labels = parse_labels(text); }},
      {"--schema", "FILE", "A JSON Schema that every answer must meet", set_text(flags->schema)},
      {"--shard", "K/N", "Take every Nth item, from the Kth",
       [&input](const std::string& text) { input.shard = parse_shard(text); }},
  });
  command.add(flags->answer.flags());
  command.add({json_flag(flags->json)});
  return command;
}

}  // namespace spillway::cli
