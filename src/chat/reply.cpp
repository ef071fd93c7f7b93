#include "chat/reply.h"

#include <stdexcept>

namespace spillway {

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::kStop:
      return "stop";
    case FinishReason::kLength:
      return "length";
    case FinishReason::kContextFull:
      return "context_full";
    case FinishReason::kCancelled:
      return "cancelled";
  }
  throw std::logic_error("unknown finish reason");
}

std::optional<double> Reply::prefill_rate() const {
  if (generated_tokens == 0) return std::nullopt;
  return static_cast<double>(prompt_tokens - cache_hit.tokens) /
         (first_token_seconds - queue_seconds);
}

std::optional<double> Reply::decode_rate() const {
  if (generated_tokens < 2) return std::nullopt;
  return static_cast<double>(generated_tokens - 1) / decode_seconds;
}

}  // namespace spillway
