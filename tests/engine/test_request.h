#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <utility>

#include "engine/request.h"

namespace spillway {

inline Token likeliest(std::span<const float> logits) {
  return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

// Continues a prompt with tokens that are fixed beforehand, and keeps what it is shown.
struct TestRequest final : Request {
  using Tokens = std::vector<Token>;
  using Logits = std::vector<float>;

  TestRequest(Tokens text, Tokens answer)
      : tokens(std::move(text)), reply(std::move(answer)), marks{.stable = tokens.size()} {}

  std::span<const Token> prompt() const override { return tokens; }
  const Breakpoints& breakpoints() const override { return marks; }
  bool scores_prompt() const override { return scores; }
  size_t most_tokens() const override { return tokens.size() + reply.size(); }
  size_t host_bytes() const override { return holds; }
  bool cancelled() const override { return cancel; }
  void on_start(const CacheHit& found) override { cache_hit = found; }
  void on_prefill(double done, size_t total) override {
    if (at_prefill) at_prefill(done / static_cast<double>(total));
  }
  void on_prompt_logits(size_t /*token*/, std::span<const float> row) override {
    prompt_logits.emplace_back(row.begin(), row.end());
  }
  std::optional<SampledToken> sample(std::span<const float> row) override {
    const size_t index = logits.size();
    logits.emplace_back(row.begin(), row.end());
    if (at_token) at_token(index);
    if (index == reply.size()) return std::nullopt;
    if (decide) reply[index] = decide(row);
    return SampledToken{reply[index], index == breakpoint};
  }
  void on_end(std::exception_ptr failure) noexcept override { end.set_value(failure); }

  void wait() const {
    if (const std::exception_ptr& failure = ended.get()) std::rethrow_exception(failure);
  }
  Tokens whole() const {
    Tokens all = tokens;
    all.insert(all.end(), reply.begin(), reply.end());
    return all;
  }

  Tokens tokens;
  Tokens reply;
  Breakpoints marks;
  bool scores = false;
  size_t holds = 0;
  std::optional<size_t> breakpoint;
  // On the scheduler's thread, so that a test decides what happens when, and no clock does.
  std::function<void(double share)> at_prefill;
  std::function<void(size_t index)> at_token;
  std::function<Token(std::span<const float> logits)> decide;  // rewrites the reply
  std::atomic<bool> cancel = false;

  CacheHit cache_hit;
  std::vector<Logits> prompt_logits;
  std::vector<Logits> logits;
  std::promise<std::exception_ptr> end;
  std::shared_future<std::exception_ptr> ended = end.get_future();
};

}  // namespace spillway
