#pragma once

#include <cstdint>

#include "api/field.h"
#include "chat/chat_request.h"

// What every API says of a dialogue besides its messages, in its own words or in other servers'.
namespace spillway::api {

// Any effort but "none" turns thinking on.
void read_effort(Thinking& thinking, const Field& effort);
void read_effort_or_switch(Thinking& thinking, const Field& field);

// What becomes of a final assistant message, unless the request says.
enum class FinalMessage : uint8_t { kAnswered, kContinued, kContinuedIfPossible };

// Reads the thinking switches, which override what is set, and the template's variables. Makes a
// final message that is to be continued the start of the reply. Refuses an image, a sound or a file
// that the user has just sent, unless the user is an agent with tools.
void complete_dialogue(Dialogue& dialogue, const ReplyRules& rules, const Field& body,
                       FinalMessage final_message);

}  // namespace spillway::api
