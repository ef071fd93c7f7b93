#pragma once

#include <string>
#include <vector>

#include "chat/chat_request.h"
#include "chat/event.h"

namespace spillway {

// Validates a finished reply against its response schema and those of its strict or required calls,
// which have rules that no token mask can enforce.
class ReplyCheck {
 public:
  // `rules` must outlive it.
  explicit ReplyCheck(const ReplyRules& rules) : rules_(rules) {}

  void add(const Event& event);
  // Throws SchemaViolation. Unless the reply `is_whole`, it checks only the calls that have ended.
  void finish(bool is_whole) const;

 private:
  struct Call {
    const Tool* checked_tool = nullptr;
    std::string arguments;
  };

  const ReplyRules& rules_;
  std::string text_;
  std::vector<Call> calls_;
};

}  // namespace spillway
