#include "api/reading.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

namespace spillway::api {
namespace {

// Claude Code starts its system prompt with this line, and varies it.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

// -1 asks for a random one.
std::optional<uint64_t> read_seed(const Field& seed) {
  const std::optional<int64_t> value = seed.integer();
  if (!value || *value == -1) return std::nullopt;
  return seed.json().is_number_integer() ? seed.json().get<uint64_t>()
                                         : static_cast<uint64_t>(*value);
}

// Other servers' options that would change the reply, each with the value at which it does not.
constexpr auto kUnsupportedNumbers = std::to_array<std::pair<std::string_view, int>>({
    {"dry_multiplier", 0},
    {"dynatemp_range", 0},
    {"mirostat", 0},
    {"n_probs", 0},
    {"tfs_z", 1},
    {"typical_p", 1},
    {"xtc_probability", 0},
});
constexpr auto kUnsupported = std::to_array<std::string_view>(
    {"allowed_token_ids", "bad_words", "chat_template", "documents", "grammar_lazy",
     "grammar_triggers", "guided_decoding", "guided_whitespace_pattern", "image_data",
     "include_stop_str_in_output", "logit_bias", "logits_processors", "lora", "prompt_logprobs",
     "samplers", "stop_token_ids", "structural_tag", "truncate_prompt_tokens", "use_beam_search"});

void refuse_unsupported(const Field& body) {
  for (const std::string_view key : {"n", "best_of", "n_cmpl"}) {
    if (body[key].count().value_or(1) != 1) body[key].reject("must be 1; send a request for each");
  }
  for (const std::string_view key : kUnsupported) refuse_if_set(body[key], "leave it out");
  for (const auto& [key, off] : kUnsupportedNumbers) {
    if (body[key] && body[key].json() != off) refuse_if_set(body[key], "leave it out");
  }
  if (body["top_n_sigma"].number() > 0) refuse_if_set(body["top_n_sigma"], "leave it out");
}

// llama.cpp counts its penalties over the last few tokens.
void refuse_penalty_window(const Field& window, const SamplingChoices& sampling) {
  const bool penalises = sampling.repetition_penalty.value_or(1) != 1 ||
                         sampling.presence_penalty.value_or(0) != 0 ||
                         sampling.frequency_penalty.value_or(0) != 0;
  if (penalises && window.integer().value_or(-1) != -1) {
    window.reject("must be -1 beside a penalty, which has no window here");
  }
}

SamplingChoices read_sampling(const Field& body) {
  SamplingChoices sampling{
      .temperature = body["temperature"].number(),
      .top_p = body["top_p"].number(),
      .min_p = body["min_p"].number(),
      .repetition_penalty = body.first_of({"repetition_penalty", "repeat_penalty"}).number(),
      .presence_penalty = body["presence_penalty"].number(),
      .frequency_penalty = body["frequency_penalty"].number(),
      .seed = read_seed(body["seed"])};
  if (const auto top_k = body["top_k"].integer()) {
    sampling.top_k = static_cast<size_t>(std::max<int64_t>(*top_k, 0));  // some write -1 for "all"
  }
  refuse_penalty_window(body["repeat_last_n"], sampling);
  return sampling;
}

std::vector<std::string> read_stop(const Field& stop) {
  const std::vector<Field> items = stop.is_text() ? std::vector{stop} : stop.items();
  if (items.size() > kMaxStopStrings) {
    stop.reject(fmt::format("has more than {} strings", kMaxStopStrings));
  }
  std::vector<std::string> strings;
  for (const Field& item : items) {
    if (item.text().size() > kMaxStopBytes) {
      item.reject(fmt::format("is longer than {} bytes", kMaxStopBytes));
    }
    if (!item.text().empty()) strings.push_back(item.take_text());
  }
  return strings;
}

void add_text(Message& message, std::string text) {
  if (message.role == Role::kSystem && text.starts_with(kBillingLine)) {
    text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
  }
  if (!text.empty()) message.parts.push_back(std::move(text));
}

// Servers spell these types in many ways: image_url, input_audio, video and so on.
bool mentions(std::string_view type, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [type](std::string_view word) { return type.find(word) != std::string_view::npos; });
}

void add_document(Message& message, const Field& document) {
  if (document["title"]) add_text(message, document["title"].take_text());
  const Field source = document["source"];
  const std::string_view type = source["type"].text_or("");
  if (type == "text") {
    add_text(message, source["data"].take_text());
  } else if (type == "content") {
    add_content(message, source["content"]);
  } else {
    add_note(message, "A file");
  }
}

}  // namespace

ChatRequest read_options(const Field& body, std::string_view limit_key, std::string_view stop_key) {
  refuse_unsupported(body);
  const bool ignores_stops = body["ignore_eos"].flag().value_or(false);
  return {.sampling = read_sampling(body),
          .max_tokens = read_limit(body.first_of({limit_key, "max_tokens", "n_predict"})),
          .min_tokens = ignores_stops ? kNoOutputLimit : body["min_tokens"].count().value_or(0),
          .stop = read_stop(body[stop_key])};
}

std::optional<size_t> read_limit(const Field& limit) {
  return limit.integer() == -1 ? kNoOutputLimit : limit.count();
}

void refuse_if_set(const Field& field, std::string_view remedy) {
  if (!field || field.json().empty() || field.json() == false) return;
  if (field.is_text() && field.text().empty()) return;
  field.reject(fmt::format("is not supported; {}", remedy));
}

size_t read_alternatives(const Field& count) {
  const size_t alternatives = count.count().value_or(0);
  if (alternatives > kMaxAlternatives) {
    count.reject(fmt::format("must be at most {}", kMaxAlternatives));
  }
  return alternatives;
}

Role read_role(const Field& role) {
  return role.required()
      .one_of<Role>({{"system", Role::kSystem},
                     {"developer", Role::kSystem},
                     {"user", Role::kUser},
                     {"assistant", Role::kAssistant},
                     {"tool", Role::kTool}})
      .value_or(Role::kUser);
}

void add_content(Message& message, const Field& content) {
  if (content.is_text()) {
    add_text(message, content.take_text());
    return;
  }
  if (content && !content.is_list()) content.reject("must be a string or an array");
  for (const Field& block : content.items()) add_block(message, block);
}

void add_block(Message& message, const Field& block) {
  const std::string_view type = block["type"].text();
  if (block["cache_control"]) message.cache_hint = true;
  if (type == "text" || type == "input_text" || type == "output_text") {
    add_text(message, block["text"].take_text());
  } else if (type == "refusal") {
    add_text(message, block["refusal"].take_text());
  } else if (mentions(type, {"image"})) {
    add_note(message, "An image");
  } else if (type == "document") {
    add_document(message, block);
  } else if (mentions(type, {"file", "audio", "video", "upload", "document", "pdf"})) {
    add_note(message, "A file");
  } else if (type == "search_result") {
    add_text(message, fmt::format("{} ({})", block["title"].text(), block["source"].text()));
    add_content(message, block["content"]);
  } else if (type == "tool_reference") {
    add_text(message, fmt::format("The tool {} can now be called.", block["tool_name"].text()));
  }
}

void add_note(Message& message, std::string_view thing) {
  add_text(message, fmt::format("[{} was left out: this model reads only text.]", thing));
  message.has_media = true;
}

void add_reasoning(Message& message, std::string_view text) {
  if (!message.reasoning.empty() && !text.empty()) message.reasoning += "\n\n";
  message.reasoning += text;
}

Tool read_tool(const Field& tool, std::string_view schema_key) {
  Tool read{.name = tool["name"].take_text(), .strict = tool["strict"].flag().value_or(false)};
  if (tool["description"]) read.description = tool["description"].take_text();
  read.parameters = tool[schema_key] ? tool[schema_key].take_object()
                                     : Json{{"type", "object"}, {"properties", Json::object()}};
  return read;
}

ReplyRules::Calls read_call_mode(const Field& mode) {
  using enum ReplyRules::Calls;
  return mode.one_of<ReplyRules::Calls>({{"auto", kAuto}, {"none", kNone}, {"required", kRequired}})
      .value_or(kAuto);
}

}  // namespace spillway::api
