#pragma once

#include <cstddef>
#include <utility>

#include "chat/preparer.h"
#include "engine/runner.h"

namespace spillway {

// Answers requests, from any number of threads.
class Assistant {
 public:
  // `keep_thinking` is for requests that do not say.
  Assistant(const ChatModel& model, Runner& runner, CallMemory& calls, bool keep_thinking)
      : preparer_(model, calls, keep_thinking), runner_(runner), calls_(calls) {}

  const ChatModel& model() const { return preparer_.model(); }
  Runner& runner() const { return runner_; }

  // As Preparer's, in the runner's present context.
  Task prepare(Request request) const {
    return preparer_.prepare(std::move(request), runner_.context());
  }
  size_t count_tokens(Request request) const {
    return preparer_.count_tokens(std::move(request), runner_.context());
  }

  Reply answer(const Task& task, const Observer& observer) const {
    Reply reply = generate(model(), runner_, task.prompt, task.options, observer);
    calls_.remember(task.prompt, reply, model().tokenizer());
    return reply;
  }

 private:
  Preparer preparer_;
  Runner& runner_;
  CallMemory& calls_;
};

}  // namespace spillway
