#pragma once

#include <cstddef>

#include "chat/call_memory.h"
#include "chat/chat_model.h"
#include "chat/constraint.h"
#include "chat/generate.h"
#include "chat/request.h"
#include "engine/runner.h"

namespace spillway {

// Answers requests, from any number of threads.
class Assistant {
 public:
  struct Task {
    Prompt prompt;
    GenerationOptions options;
  };

  // `keep_thinking` is for requests that do not say.
  Assistant(const ChatModel& model, Runner& runner, CallMemory& calls, bool keep_thinking);

  // Rendering makes several copies of a text, so more than this is refused without it.
  static size_t most_text_bytes(size_t context);

  const ChatModel& model() const { return model_; }
  Runner& runner() const { return runner_; }

  // Makes every check, so that a refusal can come before a stream opens. Throws BadRequest.
  Task prepare(Request request) const;
  Reply answer(const Task& task, const Observer& observer) const;

  // Of the prompt, which may be too long to answer. Far past the context it is an estimate.
  size_t count_tokens(Request request) const;

 private:
  Prompt prompt_for(Request& request) const;
  std::optional<size_t> reasoning_budget(const Thinking& thinking) const;

  const ChatModel& model_;
  Runner& runner_;
  CallMemory& calls_;
  bool keep_thinking_;
  ConstraintMaker constraints_;
};

}  // namespace spillway
