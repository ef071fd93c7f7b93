#include "batch/identity.h"

#include <xxhash.h>

#include "api/json_text.h"
#include "base/or_null.h"
#include "chat/conventions/conventions.h"
#include "checkpoint/model_key.h"

namespace spillway::batch {
namespace {

constexpr const char* kModel = "the model";
constexpr const char* kSampling = "a sampling setting";

std::string hash(const Json& value) {
  const std::string text = api::dump(value);
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

Json hash_each(const Json& settings) {
  Json hashes = Json::object();
  for (const auto& [name, value] : settings.items()) {
    if (!value.is_null()) hashes[name] = hash(value);
  }
  return hashes;
}

// Spillway supplies what a family's files leave out, so their key alone is not enough.
Json describe_model(uint64_t key, const ChatModel& model) {
  Json templates = Json::object();
  for (const auto& [name, source] : model.config().templates) templates[name] = source.text;
  return {key, templates, model.config().stop_tokens};
}

Json describe_sampling(const Instructions& told, const ChatModel& model) {
  const SamplingChoices& given = told.sampling;
  Json sampling = Json::array({or_null(given.temperature), or_null(given.top_k),
                               or_null(given.top_p), or_null(given.min_p),
                               or_null(given.repetition_penalty), or_null(given.presence_penalty),
                               or_null(given.frequency_penalty), given.seed.value_or(0)});
  if (!told.labels.empty()) return sampling;
  const SamplingOptions& defaults = model.config().sampling;
  sampling.push_back({defaults.temperature, defaults.top_k, defaults.top_p, defaults.min_p,
                      defaults.repetition_penalty, defaults.presence_penalty,
                      defaults.frequency_penalty});
  return sampling;
}

bool has_built_in_template(const Checkpoint& checkpoint, const ChatModel& model) {
  const auto& templates = model.config().templates;
  return templates.contains("default") &&
         templates.at("default").text == conventions_of(checkpoint).chat_template;
}

std::optional<std::string> first_difference(const Json& ours, const Json& theirs) {
  Json either = ours;
  either.update(theirs);
  for (const auto& [name, value] : either.items()) {
    if (ours.value(name, Json()) != theirs.value(name, Json())) return name;
  }
  return std::nullopt;
}

}  // namespace

Identity::Identity(const JobSpec& spec, uint64_t items, const Checkpoint& checkpoint,
                   const ChatModel& model, const EngineOptions& options)
    : checkpoint_(checkpoint), model_(model) {
  const auto& [input, told, output] = spec;
  settings_ = hash_each({{kModel, describe_model(contents_key(checkpoint), model)},
                         {"--dense", options.dense},
                         {"--kv", options.kv == KvType::kInt8 ? Json("int8") : Json()},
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
                         {kSampling, describe_sampling(told, model)},
                         {"the input", items}});
}

std::optional<std::string> Identity::change_since(const Json& recorded) const {
  return first_difference(settings_, recorded);
}

// Version 1 hashed the sampling flags together with defaults, and some models together with a
// built-in template. Both have since changed, so those hashes cannot be compared.
std::optional<std::string> Identity::change_since_v1(Json recorded) const {
  Json settings = settings_;
  settings[kModel] = hash(describe_model(contents_key_v1(checkpoint_), model_));
  if (has_built_in_template(checkpoint_, model_)) recorded[kModel] = settings[kModel];
  recorded[kSampling] = settings[kSampling];
  return first_difference(settings, recorded);
}

}  // namespace spillway::batch
