#include "chat/conversation.h"

#include "chat/write_prompt.h"

namespace spillway {

Prompt Conversation::prompt_for(std::string_view message, size_t limit) const {
  Dialogue dialogue{.thinking = {.enabled = options_.think}};
  std::vector<Message>& messages = dialogue.messages;
  if (options_.system) messages.push_back({Role::kSystem, {*options_.system}});
  messages.insert(messages.end(), history_.begin(), history_.end());
  messages.push_back({Role::kUser, {std::string(message)}});
  Prompt prompt = write_prompt(model_, std::move(dialogue), {}, CallMemory(), limit);
  // Nothing edits this history but the template.
  prompt.breakpoints.boundaries.clear();
  prompt.breakpoints.recent.clear();
  return prompt;
}

Prompt Conversation::first_prompt(std::optional<std::string_view> message) const {
  return Conversation(model_, options_)
      .prompt_for(message.value_or(history_.front().parts.front()));
}

void Conversation::add_turn(std::string message, const Reply& reply) {
  history_.push_back({Role::kUser, {std::move(message)}});
  history_.push_back({Role::kAssistant, {reply.text}, reply.reasoning});
}

Json Conversation::to_json() const {
  Json saved{{"turns", Json::array()}};
  if (options_.system) saved["system"] = *options_.system;
  for (size_t i = 0; i < history_.size(); i += 2) {
    saved["turns"].push_back({{"message", history_[i].parts.front()},
                              {"reasoning", history_[i + 1].reasoning},
                              {"answer", history_[i + 1].parts.front()}});
  }
  return saved;
}

void Conversation::restore(const Json& saved) {
  if (!options_.system && saved.contains("system"))
    options_.system = saved["system"].get<std::string>();
  for (const Json& turn : saved.value("turns", Json::array())) {
    add_turn(turn.at("message"), {.text = turn.at("answer"), .reasoning = turn.at("reasoning")});
  }
}

}  // namespace spillway
