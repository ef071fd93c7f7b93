#pragma once

#include <memory>
#include <utility>

#include "engine/scheduling/async_scheduler.h"
#include "engine/test_request.h"
#include "engine/tiny_runs.h"

namespace spillway {

using RequestPtr = std::shared_ptr<TestRequest>;

inline RequestPtr request_for(Tokens prompt, size_t reply_tokens = 0) {
  const auto seed = static_cast<uint32_t>(prompt.size());
  return std::make_shared<TestRequest>(std::move(prompt), random_tokens(reply_tokens, seed));
}

// The first `kept` of `tokens`, one that differs from their next, and `added` more.
inline Tokens edited(const Tokens& tokens, size_t kept, size_t added = 20) {
  const Token other = (tokens[kept] + 1) % kTinyVocabulary;
  return join(join(std::span(tokens).first(kept), {other}), random_tokens(added, kept));
}

class Scheduled : public testing::Test {
 protected:
  void start(const EngineOptions& options, StateFolder* state = nullptr) {
    scheduler.reset();
    engine = std::make_unique<Engine>(checkpoint, options, Progress());
    scheduler = std::make_unique<AsyncScheduler>(*engine, SchedulerOptions{.folder = state});
  }

  void expect_cold_answer(const TestRequest& request) {
    request.wait();
    ASSERT_EQ(request.logits.size(), request.reply.size() + 1);
    Sequence sequence = reference.new_sequence();
    EXPECT_EQ(request.logits.front(), feed(reference, sequence, request.tokens));
    if (request.reply.empty()) return;
    EXPECT_EQ(request.logits.back(), feed(reference, sequence, request.reply));
  }

  // Returns how much was reused.
  size_t run(const RequestPtr& request) {
    scheduler->submit(request);
    expect_cold_answer(*request);
    return request->cache_hit.tokens;
  }

  void expect_nothing_left() const {
    const SchedulerStatus status = scheduler->status();
    EXPECT_EQ(status.running + status.waiting, 0);
    EXPECT_EQ(status.leaked_bytes, 0);
    EXPECT_EQ(status.leaked_slots, 0);
  }

  TempDir folder;
  Checkpoint checkpoint{with_tiny_model(folder)};
  Engine reference{checkpoint, {.threads = 1}, {}};
  std::unique_ptr<Engine> engine;
  std::unique_ptr<StateFolder> state_folder;
  std::unique_ptr<AsyncScheduler> scheduler;
};

}  // namespace spillway
