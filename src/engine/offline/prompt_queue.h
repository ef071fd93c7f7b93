#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "engine/prefix_cache/common_prefix.h"

namespace spillway {

// A shorter prefix is not worth a snapshot.
inline constexpr size_t kLeastSharedPrefix = 16;

// Draws prompts from a source a few ahead of their use, which shows what they have in common.
template <typename Work>
class PromptQueue {
 public:
  // May give nothing now, and more once earlier work has ended.
  using Source = std::function<std::optional<Work>()>;

  struct Drawn {
    Work work;
    size_t shared;  // tokens of its prompt, never all, with which the next few begin too
  };

  explicit PromptQueue(Source source) : source_(std::move(source)) {}

  std::optional<Drawn> draw() {
    while (waiting_.size() <= kAhead) {
      std::optional<Work> work = source_();
      if (!work) break;
      waiting_.push_back(std::move(*work));
    }
    if (waiting_.empty()) return std::nullopt;
    Drawn drawn{std::move(waiting_.front()), 0};
    waiting_.pop_front();
    const std::span<const Token> prompt = drawn.work.prompt();
    if (!waiting_.empty()) drawn.shared = prompt.size() - 1;
    for (const Work& later : waiting_) {
      drawn.shared = std::min(drawn.shared, common_prefix(prompt, later.prompt()));
    }
    return drawn;
  }

 private:
  // Enough that documents which happen to begin alike seldom pass for a prefix.
  static constexpr size_t kAhead = 4;

  Source source_;
  std::deque<Work> waiting_;
};

}  // namespace spillway
