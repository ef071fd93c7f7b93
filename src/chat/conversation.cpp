#include "chat/conversation.h"

#include <nlohmann/json.hpp>

namespace spillway {

Prompt Conversation::prompt_for(std::string_view message, size_t limit) const {
  Json messages = Json::array();
  if (options_.system) messages.push_back({{"role", "system"}, {"content", *options_.system}});
  for (const Turn& turn : turns_) {
    messages.push_back({{"role", "user"}, {"content", turn.message}});
    // Given even when empty, or templates look for reasoning in the content and cut it there.
    messages.push_back(
        {{"role", "assistant"}, {"content", turn.answer}, {"reasoning_content", turn.reasoning}});
  }
  messages.push_back({{"role", "user"}, {"content", message}});
  return model_.render(messages, nullptr, options_.think, limit);
}

void Conversation::add_turn(std::string message, const Reply& reply) {
  turns_.push_back({std::move(message), reply.reasoning, reply.text});
}

}  // namespace spillway
