#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/token.h"
#include "chat/chat_request.h"
#include "chat/prompt.h"
#include "chat/reply.h"

namespace spillway {

// The latest replies that called tools. Clients hand those back re-serialised, and often without
// their reasoning, which would make the next prompt differ from the state that the reply left.
// Safe to share between threads.
class CallMemory {
 public:
  struct Record {
    std::string reasoning;
    std::vector<ToolCall> calls;
    std::vector<Token> tokens;  // the prompt's last word and the blanks after it, then the reply's
    // The first of those that the calls take up, if a token marks that and no text follows.
    std::optional<size_t> calls_begin;

    size_t bytes() const;
  };

  void remember(const Prompt& prompt, const Reply& reply, const Tokenizer& tokenizer);
  // The reply that `message` repeats. Null if it is unknown, or the client changed a call.
  std::shared_ptr<const Record> recall(const Message& message) const;

  Json to_json() const;
  void add_saved(const Json& saved);

 private:
  void add(Record record);

  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<const Record>> records_;  // oldest first
  size_t bytes_ = 0;
};

}  // namespace spillway
