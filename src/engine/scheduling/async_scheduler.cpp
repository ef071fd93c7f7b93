#include "engine/scheduling/async_scheduler.h"

#include <spdlog/spdlog.h>
#include <algorithm>
#include <chrono>
#include <exception>
#include <ranges>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

using std::chrono::milliseconds;
using std::views::values;
using Saving = PrefixCache::Saving;

// Saving waits for this much quiet, in which an agent's quick tool would have answered.
constexpr double kQuietSeconds = 0.5;
// Without such quiet, the experts' usage is still saved this often.
constexpr double kUsageSeconds = 60;
constexpr double kPublishSeconds = 0.25;
// Looking for leaks visits every snapshot, so with more than this it is done less often.
constexpr size_t kSnapshotsPerAudit = 64;

}  // namespace

AsyncScheduler::AsyncScheduler(Engine& engine, const SchedulerOptions& options)
    : engine_(engine), scheduler_(engine, admission_, options), context_(engine.context()) {
  publish();
  thread_ = std::thread([this] { loop(); });
}

AsyncScheduler::~AsyncScheduler() {
  post(Command([this] { stopping_ = true; }));
  thread_.join();
}

void AsyncScheduler::submit(std::shared_ptr<Request> request) {
  post(Command([this, request = std::move(request)] { scheduler_.add(request); }));
}

SchedulerStatus AsyncScheduler::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void AsyncScheduler::set_budgets(const Budgets& budgets) {
  run_and_wait([&] {
    const auto busy = engine_.memory().mark_busy();
    size_t longest = 0;
    for (const RequestQueue* queue : {&scheduler_.running(), &scheduler_.waiting()}) {
      for (const ScheduledRequest& request : *queue | values) {
        const size_t reach = request.is_finished() ? 0 : request.callbacks->most_tokens();
        longest = std::max({longest, request.tokens.size(), std::min(reach, engine_.context())});
      }
    }
    engine_.set_budgets(budgets, longest);
    context_ = engine_.context();
    scheduler_.on_budgets_changed();
    engine_.memory().rebalance();
    publish();
  });
}

// A future would keep the exception, and this thread could still be reading it when the scheduler's
// lets go. That is safe, but ThreadSanitizer cannot see libstdc++'s reference count.
void AsyncScheduler::run_and_wait(FunctionRef<void()> work) {
  std::exception_ptr failure;
  Command command([&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
  });
  const std::future<void> done = command.get_future();
  post(std::move(command));
  done.wait();
  if (failure) std::rethrow_exception(failure);
}

void AsyncScheduler::post(Command command) {
  {
    const std::scoped_lock lock(mutex_);
    commands_.push_back(std::move(command));
    has_commands_ = true;
  }
  woken_.notify_one();
}

void AsyncScheduler::loop() {
  for (; !stopping_; run_commands()) {
    try {
      retire();
      const bool has_worked = scheduler_.step();
      if (queue_sizes() != published_queues_ || since_published_.seconds() > kPublishSeconds)
        publish();
      if (has_worked) {
        since_step_ = {};
      } else {
        idle();
      }
    } catch (const std::exception& error) {
      spdlog::warn("{}", error.what());
      scheduler_.fail_all(std::current_exception());
      scheduler_.notify_retired();
      std::this_thread::sleep_for(milliseconds(100));  // in case it is the same next time
    }
  }
  shut_down();
}

void AsyncScheduler::run_commands() {
  if (!has_commands_) return;
  std::unique_lock lock(mutex_);
  std::vector<Command> commands = std::exchange(commands_, {});
  has_commands_ = false;
  lock.unlock();
  for (Command& command : commands) command();
}

// The status comes first, so that a client which has its answer finds it counted.
void AsyncScheduler::retire() {
  if (!scheduler_.retire()) return;
  const size_t snapshots = scheduler_.kv_cache().prefix_cache().totals().in_memory;
  if (scheduler_.running().empty() && ++audits_due_ * kSnapshotsPerAudit >= snapshots) {
    audits_due_ = 0;
    const uint64_t bytes = scheduler_.kv_cache().count_leaked_bytes();
    const size_t slots = engine_.count_leaked_slots();
    const std::scoped_lock lock(mutex_);
    status_.leaked_bytes = bytes;
    status_.leaked_slots = slots;
  }
  publish();
  scheduler_.notify_retired();
  has_new_usage_ = true;
  if (since_usage_saved_.seconds() > kUsageSeconds) save_usage();
}

void AsyncScheduler::idle() {
  {
    std::unique_lock lock(mutex_);
    if (woken_.wait_for(lock, milliseconds(500), [this] { return has_commands_.load(); })) return;
  }
  const auto busy = engine_.memory().mark_busy();
  engine_.memory().rebalance();
  scheduler_.trim_prefix_cache();
  if (since_step_.seconds() < kQuietSeconds) return;
  const auto is_quiet = [this] { return !has_commands_; };
  save_usage();
  engine_.fill_vram(is_quiet);
  scheduler_.kv_cache().prefix_cache().save(Saving::kLasting, is_quiet);
}

void AsyncScheduler::shut_down() {
  scheduler_.fail_all(std::make_exception_ptr(Error("Spillway is stopping")));
  scheduler_.notify_retired();
  try {
    const auto busy = engine_.memory().mark_busy();
    retire();
    save_usage();
    scheduler_.kv_cache().prefix_cache().save(Saving::kAll, [] { return true; });
  } catch (const std::exception& error) {
    spdlog::warn("state is not saved: {}", error.what());
  }
}

void AsyncScheduler::save_usage() {
  if (!std::exchange(has_new_usage_, false)) return;
  engine_.save_usage();
  since_usage_saved_ = {};
}

std::pair<size_t, size_t> AsyncScheduler::queue_sizes() {
  return {scheduler_.waiting().size(), scheduler_.running().size()};
}

void AsyncScheduler::publish() {
  const Model& model = *engine_.setup().model;
  PrefixCache& prefix_cache = scheduler_.kv_cache().prefix_cache();
  SchedulerStatus now = status();
  now.devices = engine_.setup().describe_devices();
  now.context = engine_.context();
  now.ram = engine_.memory().ram_use();
  now.vram = engine_.memory().vram_use();
  now.expert_bytes = model.experts().stored_bytes();
  now.experts = engine_.expert_stats();
  now.expert_map = std::make_shared<ExpertMap>(engine_.expert_map());
  now.work = scheduler_.work();
  now.work.at_seconds = since_start_.seconds();
  now.drafts = scheduler_.draft_stats();
  now.has_draft_head = model.draft_state_size() > 0;
  now.waiting = scheduler_.waiting().size();
  now.paused = std::ranges::count_if(
      scheduler_.running() | values,
      [](const ScheduledRequest& request) { return request.is_finished() && request.in_batch; });
  now.running = scheduler_.running().size() - now.paused;
  now.snapshots = prefix_cache.totals().in_memory;
  now.saved_snapshots = prefix_cache.totals().on_disk;
  now.saved_bytes = prefix_cache.saved_bytes();
  since_published_ = {};
  published_queues_ = queue_sizes();
  const std::scoped_lock lock(mutex_);
  status_ = std::move(now);
}

}  // namespace spillway
