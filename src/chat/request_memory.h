#pragma once

#include <cstddef>

#include "chat/chat_request.h"
#include "chat/generate.h"

namespace spillway {

// The host memory that a request takes, apart from its KV cache. The server's quota, the
// scheduler's admission and a batch job's memory plan all use these estimates.

// What a request holds before its prompt is rendered.
struct RequestSize {
  size_t text_bytes = 0;
  size_t messages = 0;  // with their tool calls
  size_t tools = 0;
  size_t json_values = 0;  // in schemas and arguments
  size_t rule_bytes = 0;   // as rule_bytes() gives them
};

size_t rule_bytes(const ReplyRules& rules);

// The peak while the prompt is rendered and tokenized, and the part of that which any template may
// take for the shortest prompt.
size_t preprocessing_bytes(const RequestSize& size, size_t context);
size_t template_bytes();

// From then on, while it waits and runs. A streamed reply is sent as it comes, and not held whole.
size_t held_bytes(const Prompt& prompt, const GenerationOptions& options, size_t context,
                  bool is_streamed);
// What running adds to that.
size_t generating_bytes(const GenerationOptions& options, size_t context, size_t vocabulary,
                        bool is_streamed);

}  // namespace spillway
