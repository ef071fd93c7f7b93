#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "base/stopwatch.h"
#include "engine/engine.h"
#include "engine/memory/kv_cache_manager.h"
#include "engine/scheduling/batch.h"

namespace spillway {

// A prompt of up to this many tokens joins a decode batch without slowing it much.
inline constexpr size_t kShortPrompt = 64;

class Scheduler;

// Decides which waiting requests start. Serving and offline work each have one.
class AdmissionPolicy {
 public:
  virtual ~AdmissionPolicy() = default;
  // Is called when a request has come or gone, and when a prompt has made progress.
  virtual void admit(Scheduler& scheduler) = 0;
  // Whether the youngest request should be preempted before the next batch.
  virtual bool is_overloaded() const { return false; }
};

struct SchedulerOptions {
  bool prefix_caching = true;     // whether later prompts are expected
  StateFolder* folder = nullptr;  // in which the prefix cache outlives the process
  RoutingRecorder* recorder = nullptr;
  bool stop_on_failure = false;  // throw the engine's errors, in place of failing some requests
};

// Continuous batching with chunked prefill, on the caller's thread. The prefill batch takes a chunk
// of the oldest long prompt, or several prompts of about its size, and advances one block in each
// step. A decode batch takes a token of every decoding request, and a few rows of shorter prompts.
// Where the engine has a workspace for each, the two share the time equally; otherwise the decodes
// join the prefill batch.
class Scheduler {
 public:
  // Nothing else may use the engine while it exists.
  Scheduler(Engine& engine, AdmissionPolicy& policy, const SchedulerOptions& options);

  ScheduledRequest& add(const std::shared_ptr<Request>& request);
  // Admits requests, and then advances the prefill or runs a decode batch. Returns false if there
  // was nothing to do.
  bool step();
  // Takes the finished and the cancelled requests off the queues. Returns whether there were any.
  bool retire();
  // Tells the clients of those, and returns how many it told.
  size_t notify_retired();
  // Fails and retires every request. Their sequences go to the prefix cache at the next retire().
  void fail_all(const std::exception_ptr& error);

  // Frees memory if a budget was lowered, and admits more requests if one was raised.
  void on_budgets_changed();
  // Evicts what the prefix cache has no memory to spare for.
  void trim_prefix_cache();

  // For an admission policy. These two return false, with the request waiting or failed, if memory
  // is short. To make room, reserve() preempts younger requests, so that the oldest always ends.
  bool start(ScheduledRequest& request);
  bool reserve(ScheduledRequest& request, size_t rows);
  RequestQueue& waiting() { return waiting_; }
  RequestQueue& running() { return running_; }  // with finished ones that the prefill still has
  // Whether memory has run out since a request last finished.
  bool is_out_of_memory() const { return is_out_of_memory_; }
  const Batch* prefill() const { return prefill_.get(); }

  Engine& engine() { return engine_; }
  KvCacheManager& kv_cache() { return kv_cache_; }
  const WorkStats& work() const { return work_; }
  const DraftStats& draft_stats() const { return drafter_.stats(); }

 private:
  struct Retired {
    std::shared_ptr<Request> callbacks;
    std::exception_ptr failure;
    std::function<void()> after_end;
  };

  void fit_budget();
  bool begin_prefill();
  void advance_prefill();
  bool wait_for_retry();
  void drop_prefill();
  bool run_decode(size_t longest_prompt);

  std::unique_ptr<Batch> new_batch();
  std::vector<ScheduledRequest*> ready_requests();
  void add_to(Batch& batch, ScheduledRequest& request, size_t rows);
  bool advance(Batch& batch);
  void fail(ScheduledRequest& request);
  void retire_client(ScheduledRequest& request);
  bool preempt_youngest(uint64_t oldest_victim = 0);
  void preempt(ScheduledRequest& request);

  Engine& engine_;
  AdmissionPolicy& policy_;
  SchedulerOptions options_;
  bool interleaves_;  // whether decode batches run between the blocks of a prefill
  RequestQueue waiting_;
  RequestQueue running_;
  std::vector<Retired> retired_;
  uint64_t arrivals_ = 0;
  KvCacheManager kv_cache_;
  Drafter drafter_;
  WorkStats work_;
  std::unique_ptr<Batch> prefill_;

  bool has_changed_ = true;  // since the last admission
  bool is_out_of_memory_ = false;
  double decode_credit_ = 0;  // the seconds that decode batches are owed
  Stopwatch since_prefill_advanced_;
};

}  // namespace spillway
