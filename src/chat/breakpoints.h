#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "chat/chat_request.h"
#include "chat/prompt.h"
#include "text/prompt_text.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway {

// Where things lie in a rendered prompt, in bytes.
struct PromptMap {
  PromptMap(const PromptText& text, std::span<const Message> messages);

  // For each message, the end of the text that it or any earlier one wrote.
  std::vector<size_t> message_ends;
  // Of the tools, and of each part of the system message.
  std::vector<size_t> preamble_ends;
};

// Works out where agents' next prompts will part from this one.
Prompt mark_up(TokenizedText encoded, const PromptMap& map, std::span<const Message> messages,
               size_t history_bytes);

// For tokens that no template laid out.
Prompt plain_prompt(std::vector<Token> tokens);

}  // namespace spillway
