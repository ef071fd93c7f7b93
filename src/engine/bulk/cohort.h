#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/bulk/intake.h"
#include "engine/bulk/worker.h"
#include "engine/engine.h"
#include "engine/stream.h"

namespace spillway {

struct Assignment {
  std::shared_ptr<Job> job;
  std::function<void()> after_end;  // unlike the job's own calls, it may block or throw

  std::span<const Token> prompt() const { return job->prompt(); }
};

// Runs as many jobs together as memory holds. Each pass takes a token of every answer, and fills
// up with the prompts of jobs that take the place of those that ended.
class Cohort final : public BulkWorker {
 public:
  Cohort(Engine& engine, Intake<Assignment>::Source source);

  bool step(const OnProgress& on_progress) override;
  Totals totals() const override { return totals_; }

 private:
  struct Member {
    Stream stream;
    std::function<void()> after_end;
    size_t shared;                         // of its prompt, with the next few
    std::unique_ptr<Holding> host_memory;  // while it runs
  };

  struct Prefix {
    std::vector<Token> tokens;
    Sequence state;
  };

  void fill_step();
  bool may_admit() const;
  Member& member_at(size_t index);
  Member* next_to_start();
  void start(Member& member);
  void schedule(Stream& stream);
  bool free_some();
  void finish_step();

  Engine& engine_;
  Intake<Assignment> intake_;
  size_t most_running_;
  std::list<Member> members_;  // oldest first; those that have state come before the others
  size_t running_ = 0;
  bool is_full_ = false;  // memory ran out, and no job has ended since
  std::optional<Prefix> prefix_;

  // Of the step under way.
  std::vector<Stream*> scheduled_;
  size_t room_ = 0;
  bool awaits_prefix_ = false;

  size_t ended_ = 0;
  Totals totals_;
};

}  // namespace spillway
