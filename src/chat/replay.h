#pragma once

#include <cstddef>

#include "chat/breakpoints.h"
#include "chat/call_memory.h"
#include "chat/chat_model.h"

namespace spillway {

// Puts a reply's own tokens in the place of the template's rendering of it, which is the message
// numbered `index`, not the first. The two differ in the spacing of arguments and in how text is
// cut into tokens. Reasoning that the template has dropped stays out.
void replay(const ChatModel& model, const CallMemory::Record& record, const PromptMap& map,
            size_t index, TokenizedText& prompt);

}  // namespace spillway
