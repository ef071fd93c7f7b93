#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "chat/calls/call_syntax.h"

namespace spillway {

// Watches reasoning for calls at its very end, which count if the turn ends there. Any that
// something follows were only quoted.
class TrailingCalls {
 public:
  // Both must outlive it.
  TrailingCalls(const CallSyntax& syntax, std::span<const Callable> tools)
      : syntax_(syntax), tools_(tools) {}

  // Returns the symbols that have turned out to be reasoning.
  std::string push(std::string_view symbols);

  const std::string& held() const { return held_; }
  // Whether held() is whole calls and white space.
  bool complete() const { return after_block_ && unread_.empty(); }

 private:
  size_t read_size() const { return held_.size() - unread_.size(); }
  std::string release(size_t size);

  const CallSyntax& syntax_;
  std::span<const Callable> tools_;
  std::string held_;
  std::string unread_;  // the end of held_
  std::unique_ptr<CallReader> reader_;
  size_t block_start_ = 0;  // in held_, of the one that reader_ has
  bool after_block_ = false;
};

}  // namespace spillway
