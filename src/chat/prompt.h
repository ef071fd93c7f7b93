#pragma once

#include <cstddef>
#include <vector>

#include "base/token.h"
#include "chat/reply_markup.h"
#include "engine/request.h"

namespace spillway {

struct Prompt {
  std::vector<Token> tokens;
  Breakpoints breakpoints;
  std::vector<size_t> message_starts;  // in tokens, for each of the messages that the template got
  ReplyMarkup markup;                  // of the reply
};

}  // namespace spillway
