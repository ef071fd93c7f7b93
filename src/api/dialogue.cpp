#include "api/dialogue.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "api/json_text.h"
#include "api/reading.h"
#include "base/byte_size.h"

namespace spillway::api {
namespace {

constexpr size_t kMaxVariablesBytes = 64 * kKiB;
// The members of chat_template_kwargs that are read here. The template gets the others as they are.
constexpr auto kThinkingVariables =
    std::to_array<std::string_view>({"enable_thinking", "thinking", "thinking_mode",
                                     "reasoning_effort", "preserve_thinking", "clear_thinking"});

void read_switch(Thinking& thinking, const Field& flag) {
  if (const std::optional<bool> enabled = flag.flag()) thinking.enabled = enabled;
}

void read_budget(Thinking& thinking, const Field& budget) {
  if (budget) thinking.budget = read_limit(budget);
  if (thinking.budget == 0) thinking.enabled = false;
}

void read_thinking_switches(Thinking& thinking, const Field& body) {
  const Field variables = body["chat_template_kwargs"];
  read_effort(thinking, variables["reasoning_effort"]);
  if (const Field config = body["thinking"]) {
    thinking.enabled = config["type"].text() != "disabled";
    read_budget(thinking, config["budget_tokens"]);
  }
  read_switch(thinking, body["enable_thinking"]);
  read_effort_or_switch(thinking, body["think"]);
  if (const Field mode = variables["thinking_mode"]) {
    thinking.enabled = mode.one_of<bool>({{"thinking", true}, {"chat", false}});
  }
  read_switch(thinking, variables.first_of({"enable_thinking", "thinking"}));
  read_budget(thinking, body.first_of({"thinking_token_budget", "thinking_budget_tokens",
                                       "reasoning_budget_tokens", "reasoning_budget"}));
  if (const auto keep = variables["preserve_thinking"].flag()) thinking.keep = keep;
  if (const auto clear = variables["clear_thinking"].flag()) thinking.keep = !*clear;
}

Json read_template_variables(const Field& variables) {
  if (!variables) return nullptr;
  if (json_size(variables.json()).held_bytes() > kMaxVariablesBytes) {
    variables.reject(fmt::format("holds more than {}", format_bytes(kMaxVariablesBytes)));
  }
  Json others = variables.take_object();
  for (const std::string_view name : kThinkingVariables) others.erase(std::string(name));
  return others;
}

// llama.cpp can name the part to continue.
void check_named_part(const Field& part, const Message& message) {
  const bool names_reasoning =
      part.one_of<bool>({{"content", false}, {"reasoning_content", true}}) == true;
  if (names_reasoning != (message.parts.empty() && !message.reasoning.empty())) {
    part.reject("must name the last part of the final message that has any text");
  }
}

bool continues_final_message(const Dialogue& dialogue, const ReplyRules& rules, const Field& body,
                             FinalMessage final_message) {
  const std::vector<Message>& messages = dialogue.messages;
  const bool is_possible = messages.size() > 1 && messages.back().role == Role::kAssistant &&
                           messages.back().calls.empty();
  const Field wanted = body["continue_final_message"];
  const Field new_turn = body["add_generation_prompt"];
  const std::optional<bool> continues = wanted.is_text() ? true : wanted.flag();
  if (continues == true) {
    if (new_turn.flag() == true) new_turn.reject("must be false with continue_final_message");
    if (!is_possible) wanted.reject("needs a final assistant message with no calls, after another");
    if (wanted.is_text()) check_named_part(wanted, messages.back());
    return true;
  }
  if (new_turn.flag() == false) {
    if (continues == false || !is_possible)
      new_turn.reject("can be false only to continue a message");
    return true;
  }
  if (wanted || new_turn || !is_possible) return false;
  return final_message == FinalMessage::kContinued ||
         (final_message == FinalMessage::kContinuedIfPossible && !rules.fixes_form());
}

// The model would answer as if it had seen the thing. An older one stays a note, or the dialogue
// could not go on.
void refuse_new_media(const std::vector<Message>& messages) {
  const auto is_user = [](const Message& message) { return message.role == Role::kUser; };
  for (const Message& message :
       messages | std::views::reverse | std::views::drop_while(std::not_fn(is_user))) {
    if (message.role == Role::kAssistant) return;
    if (is_user(message) && message.has_media) {
      throw BadRequest(
          "the newest user message has an image, a sound or a file, and this model reads only "
          "text");
    }
  }
}

}  // namespace

void read_effort(Thinking& thinking, const Field& effort) {
  using enum Thinking::Effort;
  if (!effort) return;
  thinking.effort = effort
                        .one_of<std::optional<Thinking::Effort>>({{"none", std::nullopt},
                                                                  {"minimal", kMinimal},
                                                                  {"low", kLow},
                                                                  {"medium", kMedium},
                                                                  {"high", kHigh},
                                                                  {"xhigh", kExtraHigh},
                                                                  {"max", kMax}})
                        .value_or(std::nullopt);
  thinking.enabled = thinking.effort.has_value();
}

void read_effort_or_switch(Thinking& thinking, const Field& field) {
  (field.is_text() ? read_effort : read_switch)(thinking, field);
}

void complete_dialogue(Dialogue& dialogue, const ReplyRules& rules, const Field& body,
                       FinalMessage final_message) {
  read_thinking_switches(dialogue.thinking, body);
  dialogue.template_variables = read_template_variables(body["chat_template_kwargs"]);
  if (continues_final_message(dialogue, rules, body, final_message)) {
    dialogue.reasoning_start = std::move(dialogue.messages.back().reasoning);
    dialogue.reply_start = fmt::to_string(fmt::join(dialogue.messages.back().parts, "\n\n"));
    dialogue.messages.pop_back();
  }
  if (rules.tools.empty()) refuse_new_media(dialogue.messages);
}

}  // namespace spillway::api
