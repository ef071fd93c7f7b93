#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "base/stopwatch.h"
#include "chat/generate.h"
#include "chat/reply_check.h"
#include "chat/reply_parser.h"
#include "engine/request.h"

namespace spillway {

// The half of generate() that runs on the scheduler's thread: it chooses and parses tokens, and
// leaves updates for the caller's thread, so that a slow reader holds up no batch.
class Generation final : public Request {
 public:
  struct Prefilled {
    double done = 0;
    size_t total = 0;
  };
  struct Ended {
    std::exception_ptr failure;
  };
  using Update = std::variant<CacheHit, Prefilled, ScoredToken, Event, Ended>;

  // Whether its updates are collected as they come, or only once it has ended.
  enum class Delivery : uint8_t { kLive, kAtEnd };

  // `context` gives the most tokens that it may reach, which can change.
  Generation(const ChatModel& model, std::function<size_t()> context, Prompt prompt,
             GenerationOptions options, Delivery delivery);

  // Waits for some, but no longer than `patience`.
  std::vector<Update> collect(std::chrono::milliseconds patience);
  void cancel() { cancelled_ = true; }
  // The counts and times so far. The text is in the events.
  Reply tally() const;

  std::span<const Token> prompt() const override { return prompt_.tokens; }
  const Breakpoints& breakpoints() const override { return prompt_.breakpoints; }
  bool scores_prompt() const override { return options_.logprobs && options_.logprobs->prompt; }
  size_t most_tokens() const override {
    return prompt_.tokens.size() + options_.max_tokens.value_or(kNoOutputLimit);
  }
  size_t host_bytes() const override;
  bool cancelled() const override { return cancelled_; }
  void on_start(const CacheHit& cache_hit) override;
  void on_prefill(double done, size_t total) override;
  void on_prompt_logits(size_t token, std::span<const float> logits) override;
  TopLogits needed_logits(size_t tokens) const override;
  std::optional<SampledToken> sample(std::span<const float> logits) override;
  void on_preempt() override;
  void on_end(std::exception_ptr failure) noexcept override { post(Ended{failure}); }

 private:
  Token sample_token(std::span<const float> logits);
  void count(Token token, bool is_stop);
  std::optional<FinishReason> limit_reached() const;
  std::nullopt_t finish(FinishReason reason, bool ended_turn);
  ScoredToken score(Token token, std::span<const float> logits) const;
  void post(Update update);

  const ChatModel& model_;
  std::function<size_t()> context_;
  Prompt prompt_;
  GenerationOptions options_;
  Delivery delivery_;
  Sampler sampler_;
  ReplyCheck check_{options_.rules};
  ReplyParser parser_;
  Stopwatch clock_;
  std::atomic<bool> cancelled_ = false;

  mutable std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Update> updates_;
  Reply tally_;  // written only by the scheduler's thread, under the mutex
};

// Passes a generation's updates on until it ends or `observer` cancels it. Throws what it failed
// with.
Reply follow(Generation& generation, const Observer& observer);

}  // namespace spillway
