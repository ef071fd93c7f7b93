#include "chat/chat_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/breakpoints.h"

namespace spillway {
namespace {

std::string join(const PromptText& spans) {
  std::string text;
  for (const TextSpan& span : spans) text += span.text;
  return text;
}

std::string text_of_templates(const TextConfig& config) {
  std::string text;
  for (const auto& [name, source] : config.templates) text += source.text;
  return text;
}

size_t common_prefix(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

ChatModel::ChatModel(const Checkpoint& checkpoint)
    : path_(checkpoint.path().string()),
      tokenizer_(load_tokenizer(checkpoint)),
      config_(read_text_config(checkpoint, tokenizer_)),
      markup_(ReplyMarkup::detect(tokenizer_, text_of_templates(config_))),
      caps_(probe_template([this](const TemplateInput& input) { return join(render(input).text); },
                           text_of_templates(config_))) {}

RenderedChat ChatModel::render(const TemplateInput& input) const {
  const jinja::Template layout = chat_template(!input.tools.empty());
  Json variables{{"messages", input.messages}, {"tools", input.tools}, {"documents", nullptr}};
  Json trusted = config_.special_tokens;
  trusted.update(input.switches);
  trusted["add_generation_prompt"] = false;
  for (const auto& [name, value] : input.data.items()) {
    if (trusted.contains(name) || !variables[name].is_null()) {
      throw Error("the template variable {:?} is set by Spillway; leave it out", name);
    }
    variables[name] = value;
  }

  const std::time_t now = frozen_time_.value_or(std::time(nullptr));
  const std::string history = join(layout.render(variables, trusted, now));
  trusted["add_generation_prompt"] = true;
  PromptText whole = layout.render(variables, trusted, now);
  const size_t history_bytes = common_prefix(history, join(whole));
  return {std::move(whole), history_bytes};
}

Prompt ChatModel::raw_prompt(std::string_view text, size_t limit) const {
  return plain_prompt(encode_document(tokenizer_, text, limit));
}

// Parsed on demand, so that a broken template does not stand in the way of a raw prompt.
jinja::Template ChatModel::chat_template(bool with_tools) const {
  const auto& templates = config_.templates;
  const auto found =
      templates.find(with_tools && templates.contains("tool_use") ? "tool_use" : "default");
  if (found == templates.end()) {
    throw Error(
        "{}: the model has no chat template; use an instruction-tuned model, or continue a text "
        "with `spillway run --raw`",
        path_);
  }
  return {found->second.text, found->second.origin};
}

std::vector<Token> encode_document(const Tokenizer& tokenizer, std::string_view text,
                                   size_t limit) {
  std::vector<Token> tokens = tokenizer.encode(text, limit);
  const std::span<const Token> prefix = tokenizer.prefix();
  if (std::ranges::mismatch(prefix, tokens).in1 != prefix.end()) {
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  }
  return tokens;
}

}  // namespace spillway
