#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/json.h"
#include "chat/chat_request.h"
#include "chat/effort_words.h"

namespace spillway {

// What a chat template is given, as transformers would give it.
struct TemplateInput {
  Json messages = Json::array();
  Json tools;                      // an array, or null
  Json switches = Json::object();  // trusted variables, such as enable_thinking
  Json data = Json::object();      // the others, whose text cannot become control tokens

  static TemplateInput of(std::span<const Message> messages, std::span<const Tool> tools);
};

// What a template renders by itself. The rest has to be put to it in other ways.
struct TemplateCaps {
  bool system = false;
  bool late_system = false;  // system messages after the first, where they stand
  bool tools = false;
  bool calls = false;
  bool results = false;
  bool response_schema = false;
  bool no_user = false;  // a dialogue in which no user speaks
  std::optional<EffortWords> efforts;
};

// `render` throws Error for what the template refuses.
TemplateCaps probe_template(FunctionRef<std::string(const TemplateInput&)> render,
                            std::string_view source);

// The variables through which templates are told how to think.
Json thinking_switches(const Thinking& thinking, const TemplateCaps& caps);

// Turns messages into ones that the template takes, without moving any text past another message's,
// so that a dialogue that grows gives a prompt that grows.
std::vector<Message> arrange(std::vector<Message> messages, const TemplateCaps& caps);

}  // namespace spillway
