#pragma once

#include <functional>
#include <memory>
#include <span>

#include "engine/offline/offline_worker.h"
#include "engine/offline/prompt_queue.h"
#include "engine/scheduling/scheduler.h"

namespace spillway {

struct OfflineRequest {
  std::shared_ptr<Request> request;
  std::function<void()> after_end;  // unlike the request's own calls, it may block or throw

  std::span<const Token> prompt() const { return request->prompt(); }
};

// Generates answers for which nobody waits. As the scheduler's admission policy, it keeps as many
// requests running as memory holds, and draws a new one from the source for each that ends.
class OfflineGenerator final : public OfflineWorker, private AdmissionPolicy {
 public:
  OfflineGenerator(Engine& engine, PromptQueue<OfflineRequest>::Source source);

  bool step(const OnProgress& on_progress) override;
  Totals totals() const override {
    return {scheduler_.work().batches, scheduler_.work().batched_tokens};
  }

 private:
  void admit(Scheduler& scheduler) override;
  bool is_overloaded() const override;
  ScheduledRequest* next_waiting();

  Engine& engine_;
  PromptQueue<OfflineRequest> queue_;
  Scheduler scheduler_;
  size_t ended_ = 0;
};

}  // namespace spillway
