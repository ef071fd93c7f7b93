#pragma once

#include <cstddef>

#include "chat/call_memory.h"
#include "chat/chat_model.h"
#include "chat/chat_request.h"
#include "chat/constraint.h"
#include "chat/generate.h"

namespace spillway {

// A request that is ready to run.
struct PreparedRequest {
  Prompt prompt;
  GenerationOptions options;
};

// Checks and renders requests, from any number of threads.
class Preprocessor {
 public:
  // `keep_thinking` is for requests that do not say.
  Preprocessor(const ChatModel& model, const CallMemory& calls, bool keep_thinking);

  // Rendering makes several copies of a text, so a longer one is refused before that.
  static size_t most_text_bytes(size_t context);

  const ChatModel& model() const { return model_; }

  // Makes every check, so that a refusal can come before a stream opens. Throws BadRequest.
  PreparedRequest prepare(ChatRequest request, size_t context) const;
  // Of the prompt, which may be too long to answer. Far past the context it is an estimate.
  size_t count_tokens(ChatRequest request, size_t context) const;

 private:
  Prompt prompt_for(ChatRequest& request, size_t context) const;
  std::optional<size_t> reasoning_budget(const Thinking& thinking) const;

  const ChatModel& model_;
  const CallMemory& calls_;
  bool keep_thinking_;
  ConstraintMaker constraints_;
};

}  // namespace spillway
