#pragma once

#include <cstddef>
#include <exception>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "base/top_logits.h"

namespace spillway {

// The places, counted in tokens, at which later prompts are expected to diverge from this one. The
// prefix cache takes snapshots there.
struct Breakpoints {
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };

  // Where the generation prompt starts. Templates rewrite what follows once the reply is history.
  size_t stable = 0;
  size_t preamble = 0;         // the tools and the system message, which other conversations share
  std::vector<size_t> likely;  // after the tools and each system block, say
  std::vector<size_t> boundaries;  // between recent messages
  std::vector<Range> recent;       // the turns that may be edited anywhere
};

// What the prefix cache had of a prompt.
struct CacheHit {
  size_t tokens = 0;                  // leading ones that are not computed again
  std::optional<size_t> diverged_at;  // the first that differs from the closest cached prompt
  bool from_disk = false;
};

// A prompt to continue, token by token. The scheduler makes every call from its own thread, so none
// may block. An exception from any of them ends the request.
class Request {
 public:
  struct SampledToken {
    Token token = 0;
    bool breakpoint = false;  // a later prompt may well differ from this token on
  };

  virtual ~Request() = default;

  // The prompt is not empty, and neither of these changes.
  virtual std::span<const Token> prompt() const = 0;
  virtual const Breakpoints& breakpoints() const = 0;
  // Whether it wants on_prompt_logits(), which rules out the prefix cache.
  virtual bool scores_prompt() const { return false; }
  // The most that its prompt and answer may come to, were the context no limit.
  virtual size_t most_tokens() const { return std::numeric_limits<size_t>::max(); }
  // The host memory to reserve for it while it runs.
  virtual size_t host_bytes() const { return 0; }
  virtual bool cancelled() const = 0;

  virtual void on_start(const CacheHit& cache_hit) = 0;
  // How many of the uncached prompt tokens are done, in fractions.
  virtual void on_prefill(double /*done*/, size_t /*total*/) {}
  // For each of the prompt's tokens but the last, in order.
  virtual void on_prompt_logits(size_t /*position*/, std::span<const float> /*logits*/) {}
  // Is shown the draft tokens before they are verified. A benchmark replaces them.
  virtual void on_draft(std::span<Token> /*tokens*/) {}
  // What each of the next `tokens` calls of sample() needs.
  virtual TopLogits needed_logits(size_t /*tokens*/) const { return {}; }
  // Samples the token to append, or nothing to end. Logits may cover more ids than the tokenizer.
  virtual std::optional<SampledToken> sample(std::span<const float> logits) = 0;
  // The request waits for memory, and should free what it can make again.
  virtual void on_preempt() {}
  // The last call, made exactly once. `failure` is null if the request ended or was cancelled.
  virtual void on_end(std::exception_ptr failure) noexcept = 0;
};

}  // namespace spillway
