#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "chat/chat_request.h"
#include "engine/request.h"

namespace spillway {

// kStop is also for a turn that ends with calls.
enum class FinishReason : uint8_t { kStop, kLength, kContextFull, kCancelled };

std::string_view to_string(FinishReason reason);

// From the model's own distribution, before penalties, temperature and constraints.
struct ScoredToken {
  struct Alternative {
    std::string bytes;
    float log_probability = 0;
  };

  std::string bytes;                      // may hold part of a character
  std::optional<float> log_probability;   // a prompt's first token has none
  std::vector<Alternative> alternatives;  // likeliest first
};

struct Reply {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  FinishReason finish_reason = FinishReason::kCancelled;
  std::optional<std::string> stop_string;  // that ended it
  std::vector<Token> tokens;               // without the stop token

  size_t prompt_tokens = 0;
  CacheHit cache_hit;           // of the prompt's
  size_t generated_tokens = 0;  // with the stop token
  size_t reasoning_tokens = 0;  // of those
  double queue_seconds = 0;
  double first_token_seconds = 0;  // with the time in the queue
  double decode_seconds = 0;       // from the first token to the last

  // Tokens a second, or nothing if there were none to time.
  std::optional<double> prefill_rate() const;
  std::optional<double> decode_rate() const;
};

}  // namespace spillway
