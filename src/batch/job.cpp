#include "batch/job.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "engine/reuse/state_folder.h"

namespace spillway::batch {
namespace {

namespace fs = std::filesystem;

// Few texts have more tokens than this allows for, and the context is seldom as tight as planned.
constexpr size_t kBytesPerToken = 2;
constexpr size_t kTemplateTokens = 512;
constexpr size_t kCopiesOfAnItem = 6;
constexpr size_t kRenderingCopies = 24;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json describe_model(const Checkpoint& checkpoint, const ChatModel& model) {
  Json templates = Json::object();
  for (const auto& [name, source] : model.config().templates) templates[name] = source.text;
  return {contents_key(checkpoint), templates, model.config().stop_tokens};
}

// All that decides the results, apart from the device's rounding. What is unset is null.
Json describe_settings(const Order& order, const Survey& survey, const Checkpoint& checkpoint,
                       const ChatModel& model, const EngineOptions& options) {
  const auto& [input, told, output] = order;
  const SamplingOptions sampling = told.sampling.over(model.config().sampling);
  return {{"the model", describe_model(checkpoint, model)},
          {"--dense", options.dense},
          {"--reference", options.reference},
          {"--context", or_null(options.context)},
          {"--shard", {input.shard.index, input.shard.count}},
          {"--prompt", or_null(input.prompt)},
          {"--id", or_null(input.id_field)},
          {"--system", or_null(told.conversation.system)},
          {"--think", or_null(told.conversation.think)},
          {"--labels", told.labels},
          {"--schema", told.schema.value_or(Json())},
          {"--max-tokens", told.max_tokens.value_or(kDefaultMaxTokens)},
          {"--stop", told.stop},
          {"a sampling setting",
           {sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
            sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty,
            sampling.seed.value_or(0)}},
          {"the input", survey.digest}};
}

// A template or a schema that cannot be used would otherwise give each item an error line.
const Instructions& tried(const Order& order, const Answerer& answerer) {
  if (!Items(order.input).are_requests()) {
    answerer.prepare({.message = "?"}, std::numeric_limits<int32_t>::max(), {});
  }
  return order.instructions;
}

std::optional<Labeller> make_labeller(const Preparer& preparer, const Instructions& instructions) {
  if (instructions.labels.empty()) return std::nullopt;
  return Labeller(preparer, instructions);
}

void check_outside(const fs::path& output, const fs::path& input) {
  const fs::path within = fs::weakly_canonical(fs::absolute(output))
                              .lexically_relative(fs::weakly_canonical(fs::absolute(input)));
  if (*within.begin() == "..") return;
  throw Error("{}: would be read as input; name a file elsewhere", output.string());
}

}  // namespace

Survey survey(const Order& order) {
  check_outside(order.output, order.input.path);
  Items items(order.input);
  const Instructions& told = order.instructions;
  if (items.are_requests() && (!told.labels.empty() || told.schema || told.conversation.system ||
                               !told.stop.empty() || order.input.id_field)) {
    throw Error("{}: holds whole requests; drop --labels, --schema, --system, --stop and --id",
                order.input.path.string());
  }
  while (items.next()) continue;
  return items.seen();
}

Job::Job(const Order& order, const Survey& survey, const Checkpoint& checkpoint, ChatModel& model,
         const EngineOptions& options)
    : order_(order),
      survey_(survey),
      preparer_(model, no_calls_, /*keep_thinking=*/false),
      answerer_(preparer_, order.instructions),
      labeller_(make_labeller(preparer_, tried(order, answerer_))),
      items_(order.input),
      file_(order.output, describe_settings(order, survey, checkpoint, model, options)),
      ledger_(items_, file_) {
  model.freeze_clock(file_.started());
}

void Job::adapt(EngineOptions& options, size_t context) const {
  const Instructions& told = order_.instructions;
  const size_t bytes = survey_.longest + told.conversation.system.value_or("").size();
  const size_t answer = labeller_ ? 0 : told.max_tokens.value_or(kDefaultMaxTokens);
  options.bulk = {.generates = !labeller_,
                  .longest = bytes / kBytesPerToken + kTemplateTokens + answer};
  options.set_aside = Ledger::kMemory + kCopiesOfAnItem * bytes +
                      kRenderingCopies * std::min(bytes, Preparer::most_text_bytes(context));
}

template <typename Work>
std::optional<Work> Job::next_work(const auto& maker, size_t context) {
  while (std::optional<Ledger::Entry> entry = ledger_.next()) {
    auto& [item, deliver] = *entry;
    const Json head = item.head;
    const std::string place = item.place;
    Result refusal = Result::error(head, "invalid_item", item.problem);
    try {
      if (item.problem.empty()) return maker.prepare(std::move(item), context, deliver);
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

BulkWorker::Totals Job::run(Engine& engine, const BulkWorker::OnProgress& on_progress) {
  const size_t context = engine.context();
  std::unique_ptr<BulkWorker> worker;
  if (labeller_) {
    worker = std::make_unique<ChoiceScorer>(
        engine, [&, &labeller = *labeller_] { return next_work<Question>(labeller, context); });
  } else {
    worker =
        std::make_unique<Cohort>(engine, [&] { return next_work<Assignment>(answerer_, context); });
  }
  const size_t before = written();
  const auto report = [&](double done) {
    on_progress(static_cast<double>(before + refused_) + done);
  };
  while (worker->step(report)) file_.sync();
  file_.sync();
  if (items_.seen().digest != survey_.digest) {
    throw Error("{}: changed while the job ran, so {} is a mixture; delete that and start again",
                order_.input.path.string(), order_.output.string());
  }
  return worker->totals();
}

}  // namespace spillway::batch
