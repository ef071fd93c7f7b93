#include "batch/job.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ctime>
#include <limits>
#include <memory>
#include <utility>

#include "batch/identity.h"
#include "chat/request_memory.h"
#include "engine/offline/choice_scorer.h"

namespace spillway::batch {
namespace {

namespace fs = std::filesystem;

// Of the largest item's text, while it is read.
constexpr size_t kCopiesOfAnItem = 6;

std::optional<Labeller> make_labeller(const Preprocessor& preprocessor, const JobSpec& spec) {
  if (spec.instructions.labels.empty()) return std::nullopt;
  return Labeller(preprocessor, spec);
}

int64_t utc_offset_at(std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return local.tm_gmtoff;
}

void check_outside(const fs::path& output, const fs::path& input) {
  const fs::path within = fs::weakly_canonical(fs::absolute(output))
                              .lexically_relative(fs::weakly_canonical(fs::absolute(input)));
  if (*within.begin() == "..") return;
  throw Error("{}: would be read as input; name a file elsewhere", output.string());
}

}  // namespace

InputScan scan(const JobSpec& spec) {
  check_outside(spec.output, spec.input.path);
  InputScan scan(spec.input);
  const Instructions& told = spec.instructions;
  if (scan.are_requests && (!told.labels.empty() || told.schema || told.conversation.system ||
                            !told.stop.empty() || spec.input.id_field)) {
    throw Error("{}: holds whole requests; drop --labels, --schema, --system, --stop and --id",
                spec.input.path.string());
  }
  return scan;
}

void check_instructions(const JobSpec& spec, const InputScan& scan, const ChatModel& model) {
  if (scan.are_requests) return;
  const CallMemory no_calls;
  const Preprocessor preprocessor(model, no_calls, /*keep_thinking=*/false);
  Answerer(preprocessor, spec.instructions)
      .measure({.message = "?"}, std::numeric_limits<int32_t>::max());
}

ShardJob::ShardJob(const JobSpec& spec, const InputScan& scan, const Checkpoint& checkpoint,
                   ChatModel& model, EngineOptions options)
    : scan_(scan),
      checkpoint_(checkpoint),
      options_(std::move(options)),
      preprocessor_(model, no_calls_, /*keep_thinking=*/false),
      answerer_(preprocessor_, spec.instructions),
      labeller_(make_labeller(preprocessor_, spec)),
      file_(spec.output, Identity(spec, scan.digest, checkpoint, model, options_)),
      ordered_(scan, file_) {
  ordered_.recover();
  terms_ = file_.earlier_terms().value_or(Terms{});
  if (written().lines == 0) {
    terms_.started = std::time(nullptr);
    terms_.utc_offset = utc_offset_at(terms_.started);
  }
  // Templates print the local time, and this run may be in another time zone.
  model.freeze_clock(terms_.started + terms_.utc_offset - utc_offset_at(terms_.started));
}

Setup ShardJob::set_up(size_t limit) {
  const bool resumes = written().lines > 0;
  if (!resumes) {
    terms_.context = limit;
    terms_.longest = measure_longest(limit);
  }
  EngineOptions options = options_;
  options.offline = {.generates = !labeller_, .longest = terms_.longest};
  if (resumes || options.context) options.context = terms_.longest;
  const RequestSize largest{.text_bytes =
                                std::min(scan_.longest, Preprocessor::most_text_bytes(limit))};
  // The template has been parsed and run by now, so the process's measured size includes it.
  options.set_aside = OrderedResults::kMemory + kCopiesOfAnItem * scan_.longest +
                      preprocessing_bytes(largest, limit) - template_bytes();
  const auto earlier = file_.earlier_terms() ? std::optional(terms_.process) : std::nullopt;
  Setup setup(checkpoint_, options, Hardware(options), /*disk_sample=*/nullptr, earlier);
  if (!resumes) terms_.process = {setup.ram.footprint.process, setup.ram.footprint.process_peak};
  if (const size_t held = setup.plan.context; held < terms_.longest) {
    spdlog::warn(
        "the budget holds {} tokens and an item may need {}; those that do get error lines or "
        "shorter answers",
        held, terms_.longest);
    terms_.context = terms_.longest = held;
  }
  file_.begin(terms_);
  return setup;
}

size_t ShardJob::measure_longest(size_t context) const {
  size_t longest = 1;
  ScannedItems items(scan_);
  while (std::optional<Item> item = items.next()) {
    if (!item->problem.empty()) continue;
    try {
      const size_t length = labeller_ ? labeller_->measure(std::move(*item), context)
                                      : answerer_.measure(std::move(*item), context);
      longest = std::max(longest, length);
    } catch (const BadRequest&) {  // NOLINT(bugprone-empty-catch): it gets an error line later.
    }
  }
  return longest;
}

template <typename Work>
std::optional<Work> ShardJob::next_work(const auto& maker) {
  while (std::optional<OrderedResults::Entry> entry = ordered_.next()) {
    auto& [item, deliver] = *entry;
    const Json head = item.head;
    const std::string place = item.place;
    Result refusal = Result::error(head, "invalid_item", item.problem);
    try {
      if (item.problem.empty()) return maker.prepare(std::move(item), terms_.context, deliver);
    } catch (const PromptTooLong& error) {
      refusal = Result::error(head, "context_length_exceeded", place + ": " + error.what());
    } catch (const BadRequest& error) {
      refusal = Result::error(head, "invalid_item", place + ": " + error.what());
    }
    ++refused_;
    deliver(std::move(refusal));
  }
  return std::nullopt;
}

OfflineWorker::Totals ShardJob::run(Engine& engine, const OfflineWorker::OnProgress& on_progress) {
  std::unique_ptr<OfflineWorker> worker;
  if (labeller_) {
    worker = std::make_unique<ChoiceScorer>(
        engine, [&, &labeller = *labeller_] { return next_work<Question>(labeller); });
  } else {
    worker = std::make_unique<OfflineGenerator>(
        engine, [&] { return next_work<OfflineRequest>(answerer_); });
  }
  const size_t before = written().lines;
  const auto report = [&](double done) {
    on_progress(static_cast<double>(before + refused_) + done);
  };
  while (worker->step(report)) file_.sync();
  file_.sync();
  ordered_.check_input();
  // An item may have changed after its turn, and an open file shows no replacement or growth.
  for (ScannedItems items(scan_); items.next();) continue;
  file_.verify();
  return worker->totals();
}

}  // namespace spillway::batch
