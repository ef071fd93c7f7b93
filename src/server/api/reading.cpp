#include "server/api/reading.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace spillway::server {
namespace {

// Claude Code starts its system prompt with this line, and varies it.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

std::optional<uint64_t> read_seed(const Field& seed) {
  if (seed && seed.json().is_number_integer()) return seed.json().get<uint64_t>();
  const std::optional<int64_t> value = seed.integer();
  return value ? std::optional(static_cast<uint64_t>(*value)) : std::nullopt;
}

SamplingChoices read_sampling(const Field& body) {
  SamplingChoices sampling{.temperature = body["temperature"].number(),
                           .top_p = body["top_p"].number(),
                           .min_p = body["min_p"].number(),
                           .repetition_penalty = body["repetition_penalty"].number(),
                           .presence_penalty = body["presence_penalty"].number(),
                           .frequency_penalty = body["frequency_penalty"].number(),
                           .seed = read_seed(body["seed"])};
  if (const auto top_k = body["top_k"].integer()) {
    sampling.top_k = static_cast<size_t>(std::max<int64_t>(*top_k, 0));  // some write -1 for "all"
  }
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

void add_note(Message& message, std::string_view thing) {
  add_text(message, fmt::format("[{} was left out: this model reads only text.]", thing));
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

Request read_options(const Field& body, std::string_view stop_key) {
  for (const std::string_view key : {"n", "best_of"}) {
    if (body[key].count().value_or(1) != 1) body[key].reject("must be 1; send a request for each");
  }
  refuse_if_set(body["logit_bias"], "leave it out");
  return {.sampling = read_sampling(body), .stop = read_stop(body[stop_key])};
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
  } else if (type == "image" || type == "image_url" || type == "input_image") {
    add_note(message, "An image");
  } else if (type == "file" || type == "input_file" || type == "input_audio" ||
             type == "input_video" || type == "video_url") {
    add_note(message, "A file");
  } else if (type == "document") {
    add_document(message, block);
  } else if (type == "search_result") {
    add_text(message, fmt::format("{} ({})", block["title"].text(), block["source"].text()));
    add_content(message, block["content"]);
  } else if (type == "tool_reference") {
    add_text(message, fmt::format("The tool {} can now be called.", block["tool_name"].text()));
  }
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

std::optional<Json> read_format(const Field& format, const Field& schema) {
  if (!format) return std::nullopt;
  const std::string_view type = format["type"].text();
  if (type == "text") return std::nullopt;
  if (type == "json_object") return Json{{"type", "object"}};
  if (type != "json_schema") format["type"].reject("must be one of text, json_object, json_schema");
  return schema.take_object();
}

void read_effort(Thinking& thinking, const Field& effort) {
  using enum Thinking::Effort;
  if (!effort) return;
  thinking.effort = effort
                        .one_of<std::optional<Thinking::Effort>>({{"none", std::nullopt},
                                                                  {"minimal", kLow},
                                                                  {"low", kLow},
                                                                  {"medium", kMedium},
                                                                  {"high", kHigh},
                                                                  {"xhigh", kMax},
                                                                  {"max", kMax}})
                        .value_or(std::nullopt);
  thinking.enabled = thinking.effort.has_value();
}

void read_thinking_switches(Thinking& thinking, const Field& body) {
  if (const Field config = body["thinking"]) {
    thinking.enabled = config["type"].text() != "disabled";
    thinking.budget = config["budget_tokens"].count();
  }
  const Field variables = body["chat_template_kwargs"];
  if (const auto enabled = variables["enable_thinking"].flag()) thinking.enabled = enabled;
  if (const auto keep = variables["preserve_thinking"].flag()) thinking.keep = keep;
  if (const auto clear = variables["clear_thinking"].flag()) thinking.keep = !*clear;
}

}  // namespace spillway::server
