#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chat/chat_request.h"
#include "chat/conversation.h"

namespace spillway::batch {

// An answer that never ends would hold up the writing of all later ones.
inline constexpr size_t kDefaultMaxTokens = 4096;

// What is asked of the model for each item.
struct Instructions {
  ConversationOptions conversation;
  std::vector<std::string> labels;
  // Without labels:
  std::optional<Json> schema;
  SamplingChoices sampling;
  std::optional<size_t> max_tokens;
  std::vector<std::string> stop;

  Dialogue dialogue(std::string message) const {
    Dialogue dialogue{.thinking = {.enabled = conversation.think}};
    if (conversation.system) dialogue.messages.push_back({Role::kSystem, {*conversation.system}});
    dialogue.messages.push_back({Role::kUser, {std::move(message)}});
    return dialogue;
  }
};

}  // namespace spillway::batch
