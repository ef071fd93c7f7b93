#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <utility>

#include "engine/scheduler.h"
#include "engine/tiny_runs.h"

namespace spillway {

// Continues a prompt with tokens that are fixed beforehand, and keeps what it is shown.
struct TestJob final : Job {
  TestJob(Tokens text, Tokens answer)
      : tokens(std::move(text)), reply(std::move(answer)), marks{.stable = tokens.size()} {}

  std::span<const Token> prompt() const override { return tokens; }
  const Landmarks& landmarks() const override { return marks; }
  bool scores_prompt() const override { return scores; }
  bool cancelled() const override { return cancel; }
  void on_start(const Reuse& found) override { reuse = found; }
  void on_prefill(double done, size_t total) override {
    if (at_prefill) at_prefill(done / static_cast<double>(total));
  }
  void on_prompt_logits(size_t /*token*/, std::span<const float> row) override {
    prompt_logits.push_back(copy(row));
  }
  std::optional<Choice> choose(std::span<const float> row) override {
    const size_t index = logits.size();
    logits.push_back(copy(row));
    if (at_token) at_token(index);
    if (index == reply.size()) return std::nullopt;
    return Choice{reply[index], index == landmark};
  }
  void on_end(std::exception_ptr failure) noexcept override { end.set_value(failure); }

  void wait() const {
    if (const std::exception_ptr& failure = ended.get()) std::rethrow_exception(failure);
  }
  Tokens whole() const { return join(tokens, reply); }

  Tokens tokens;
  Tokens reply;
  Landmarks marks;
  bool scores = false;
  std::optional<size_t> landmark;
  // On the scheduler's thread, so that a test decides what happens when, and no clock does.
  std::function<void(double share)> at_prefill;
  std::function<void(size_t index)> at_token;
  std::atomic<bool> cancel = false;

  Reuse reuse;
  std::vector<Logits> prompt_logits;
  std::vector<Logits> logits;
  std::promise<std::exception_ptr> end;
  std::shared_future<std::exception_ptr> ended = end.get_future();
};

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
