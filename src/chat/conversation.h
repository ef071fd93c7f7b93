#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/chat_model.h"
#include "chat/generate.h"

namespace spillway {

struct ConversationOptions {
  std::optional<std::string> system;
  std::optional<bool> think;
};

// The history of one user's chat. A turn joins it only once it has been answered.
class Conversation {
 public:
  Conversation(const ChatModel& model, ConversationOptions options)
      : model_(model), options_(std::move(options)) {}

  // The history and then `message`. Throws Error past `limit` tokens.
  Prompt prompt_for(std::string_view message, size_t limit = kNoTokenLimit) const;
  void add_turn(std::string message, const Reply& reply);
  void clear() { turns_.clear(); }
  bool empty() const { return turns_.empty(); }

 private:
  struct Turn {
    std::string message;
    std::string reasoning;
    std::string answer;
  };

  const ChatModel& model_;
  ConversationOptions options_;
  std::vector<Turn> turns_;
};

}  // namespace spillway
