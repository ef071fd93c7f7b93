#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_model.h"
#include "chat/prompt.h"
#include "chat/reply_parser.h"
#include "engine/sampler.h"
#include "engine/token_source.h"

namespace spillway {

struct GenerationOptions {
  SamplingOptions sampling;
  std::optional<size_t> max_tokens;  // at least 1; reasoning counts
  std::vector<std::string> stop;
};

// Follows a generation as it runs.
struct Observer {
  std::function<void(double done, size_t total)> on_prefill = [](double, size_t) {};
  EventSink on_event = [](const Event&) {};
  std::function<bool()> cancelled = [] { return false; };
};

enum class FinishReason : uint8_t { kStop, kLength, kContextFull, kCancelled };

std::string_view to_string(FinishReason reason);

struct Reply {
  std::string text;
  std::string reasoning;
  FinishReason finish_reason = FinishReason::kCancelled;

  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;     // of the prompt's
  size_t generated_tokens = 0;  // with the stop token
  double first_token_seconds = 0;
  double decode_seconds = 0;  // from the first token to the last

  // Tokens a second, or nothing if there were none to time.
  std::optional<double> prefill_rate() const;
  std::optional<double> decode_rate() const;
};

// Throws Error if `prompt` is empty or leaves no room for a reply. A prompt is never truncated.
void check_fits(const Prompt& prompt, size_t context);

Reply generate(const ChatModel& model, TokenSource& source, const Prompt& prompt,
               const GenerationOptions& options, const Observer& observer);

}  // namespace spillway
