#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "base/stopwatch.h"
#include "engine/scheduler_interface.h"
#include "engine/scheduling/online_admission.h"
#include "engine/scheduling/scheduler.h"

namespace spillway {

// Runs a Scheduler on a thread of its own, which other threads reach through a queue of commands.
// When there is nothing to run, it saves the prefix cache and fills the expert caches.
class AsyncScheduler final : public SchedulerInterface {
 public:
  // Nothing else may use the engine while it exists.
  AsyncScheduler(Engine& engine, const SchedulerOptions& options);
  AsyncScheduler(const AsyncScheduler&) = delete;
  AsyncScheduler& operator=(const AsyncScheduler&) = delete;
  // Fails the requests that are left, and saves the prefix cache and the experts' usage.
  ~AsyncScheduler() override;

  size_t context() const override { return context_; }
  void submit(std::shared_ptr<Request> request) override;
  void check_health() const override { engine_.setup().model->checkpoint().check_unchanged(); }
  SchedulerStatus status() const override;
  void set_budgets(const Budgets& budgets) override;

 private:
  using Command = std::packaged_task<void()>;

  void post(Command command);
  void run_and_wait(FunctionRef<void()> work);
  void loop();
  void run_commands();
  void retire();
  void idle();
  void shut_down();
  void save_usage();
  std::pair<size_t, size_t> queue_sizes();
  void publish();

  Engine& engine_;
  OnlineAdmission admission_;
  Scheduler scheduler_;
  bool stopping_ = false;
  bool has_new_usage_ = false;
  size_t audits_due_ = 0;
  Stopwatch since_start_;
  Stopwatch since_step_;
  Stopwatch since_usage_saved_;
  Stopwatch since_published_;
  std::pair<size_t, size_t> published_queues_;

  // Shared with other threads.
  std::atomic<size_t> context_;
  std::atomic<bool> has_commands_ = false;
  mutable std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<Command> commands_;
  SchedulerStatus status_;

  std::thread thread_;
};

}  // namespace spillway
