#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "chat/conversation.h"
#include "chat/generate.h"
#include "cli/command.h"

namespace spillway::cli {

// How `chat` and `run` answer. What is unset comes from the model's files.
struct AnswerFlags {
  ConversationOptions conversation;
  std::optional<size_t> max_tokens;
  std::vector<std::string> stop;
  SamplingChoices sampling;

  std::vector<Flag> flags();

  GenerationOptions over(const SamplingOptions& defaults) const;
};

}  // namespace spillway::cli
