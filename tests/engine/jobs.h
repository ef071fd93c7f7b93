#pragma once

#include <memory>
#include <utility>

#include "engine/scheduler.h"
#include "engine/test_job.h"
#include "engine/tiny_runs.h"

namespace spillway {

using JobPtr = std::shared_ptr<TestJob>;

inline JobPtr job_for(Tokens prompt, size_t reply_tokens = 0) {
  const auto seed = static_cast<uint32_t>(prompt.size());
  return std::make_shared<TestJob>(std::move(prompt), random_tokens(reply_tokens, seed));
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
    scheduler = std::make_unique<Scheduler>(*engine, SchedulerOptions{.folder = state});
  }

  void expect_cold_answer(const TestJob& job) {
    job.wait();
    ASSERT_EQ(job.logits.size(), job.reply.size() + 1);
    Sequence sequence = reference.new_sequence();
    EXPECT_EQ(job.logits.front(), feed(reference, sequence, job.tokens));
    if (job.reply.empty()) return;
    EXPECT_EQ(job.logits.back(), feed(reference, sequence, job.reply));
  }

  // Returns how much was reused.
  size_t run(const JobPtr& job) {
    scheduler->submit(job);
    expect_cold_answer(*job);
    return job->reuse.tokens;
  }

  void expect_nothing_left() const {
    const RunnerStatus status = scheduler->status();
    EXPECT_EQ(status.running + status.waiting, 0);
    EXPECT_EQ(status.leaked_bytes, 0);
    EXPECT_EQ(status.leaked_slots, 0);
  }

  TempDir folder;
  Checkpoint checkpoint{with_tiny_model(folder)};
  Engine reference{checkpoint, {.threads = 1}, {}};
  std::unique_ptr<Engine> engine;
  std::unique_ptr<StateFolder> state_folder;
  std::unique_ptr<Scheduler> scheduler;
};

}  // namespace spillway
