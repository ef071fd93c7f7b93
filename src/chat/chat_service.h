#pragma once

#include <cstddef>
#include <utility>

#include "chat/preprocessor.h"
#include "engine/scheduler_interface.h"

namespace spillway {

// Answers requests, from any number of threads.
class ChatService {
 public:
  // `keep_thinking` is for requests that do not say.
  ChatService(const ChatModel& model, SchedulerInterface& scheduler, CallMemory& calls,
              bool keep_thinking)
      : preprocessor_(model, calls, keep_thinking), scheduler_(scheduler), calls_(calls) {}

  const ChatModel& model() const { return preprocessor_.model(); }
  SchedulerInterface& scheduler() const { return scheduler_; }

  // As Preprocessor's, in the scheduler's present context.
  PreparedRequest prepare(ChatRequest request) const {
    return preprocessor_.prepare(std::move(request), scheduler_.context());
  }
  size_t count_tokens(ChatRequest request) const {
    return preprocessor_.count_tokens(std::move(request), scheduler_.context());
  }

  Reply answer(const PreparedRequest& task, const Observer& observer) const {
    Reply reply = generate(model(), scheduler_, task.prompt, task.options, observer);
    calls_.remember(task.prompt, reply, model().tokenizer());
    return reply;
  }

 private:
  Preprocessor preprocessor_;
  SchedulerInterface& scheduler_;
  CallMemory& calls_;
};

}  // namespace spillway
