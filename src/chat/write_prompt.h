#pragma once

#include <cstddef>

#include "chat/call_memory.h"
#include "chat/chat_model.h"
#include "chat/chat_request.h"
#include "chat/prompt.h"

namespace spillway {

// The model's own template, with what that cannot render supplied, and with the replies in `calls`
// as they were generated. Throws Error if the template refuses, or past `limit` tokens.
Prompt write_prompt(const ChatModel& model, Dialogue dialogue, const ReplyRules& rules,
                    const CallMemory& calls, size_t limit = kNoTokenLimit);

}  // namespace spillway
