#pragma once

#include <cstddef>

#include "chat/chat_request.h"
#include "chat/preprocessor.h"
#include "chat/request_memory.h"

namespace spillway::api {

// These bound the memory that a request takes, and throw BadRequest past a limit.

RequestSize check_size(const ChatRequest& request);
// Lowers max_tokens to the most logprobs that a reply may have. Returns the held_bytes().
size_t fit_in_memory(PreparedRequest& request, size_t context, bool is_streamed);

}  // namespace spillway::api
