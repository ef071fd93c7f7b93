#pragma once

#include <cstddef>
#include <cstdint>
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
  std::optional<float> temperature;
  std::optional<size_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<uint64_t> seed;

  std::vector<Flag> flags();

  GenerationOptions over(const SamplingOptions& defaults) const;
};

}  // namespace spillway::cli
