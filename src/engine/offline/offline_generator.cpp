#include "engine/offline/offline_generator.h"

#include <ranges>
#include <utility>

namespace spillway {
namespace {

// Shares of the memory that state may have. Between the two, answers grow; the rest is left to the
// expert cache, to keep reads flowing.
constexpr double kAdmitBelow = 0.8;
constexpr double kPreemptAbove = 0.92;
// With every expert cached, more requests than this gain little, and a kill would lose them all.
constexpr size_t kMostWithExpertsCached = 256;

size_t most_running(const MemoryPlan& plan) {
  const BudgetSplit& memory = plan.vram.value_or(plan.ram);
  return memory.shared > memory.max_expert_cache ? kMostWithExpertsCached : plan.prefill_chunk;
}

}  // namespace

OfflineGenerator::OfflineGenerator(Engine& engine, PromptQueue<OfflineRequest>::Source source)
    : engine_(engine),
      queue_(std::move(source)),
      scheduler_(engine, *this, {.prefix_caching = false, .stop_on_failure = true}) {}

bool OfflineGenerator::step(const OnProgress& on_progress) {
  for (const size_t passes = totals().passes; totals().passes == passes;) {
    on_progress(static_cast<double>(ended_));
    const bool has_worked = scheduler_.step();
    if (!scheduler_.retire() && !has_worked) return false;
    ended_ += scheduler_.notify_retired();
  }
  return true;
}

// Fills the next batch. While one request computes a prefix, those that share it stay out.
void OfflineGenerator::admit(Scheduler& scheduler) {
  const MemoryPlan& plan = engine_.setup().plan;
  const RequestQueue& running = scheduler.running();
  size_t rows = 0;
  bool awaits_prefix = false;
  const auto count = [&](const ScheduledRequest& request) {
    rows += request.remaining();
    awaits_prefix = awaits_prefix || request.shared_prefix > request.computed();
  };
  const auto has_room = [&] {
    return rows < plan.prefill_chunk && running.size() < most_running(plan) && !awaits_prefix &&
           !scheduler.is_out_of_memory() && engine_.memory().occupancy() < kAdmitBelow;
  };
  for (const ScheduledRequest& request : running | std::views::values) count(request);
  while (running.empty() || has_room()) {
    ScheduledRequest* request = next_waiting();
    if (!request || request->is_finished()) return;
    if (!scheduler.start(*request) || !scheduler.reserve(*request, request->remaining())) return;
    if (request->shared_prefix < request->computed() + kLeastSharedPrefix)
      request->shared_prefix = 0;
    count(*request);
  }
}

bool OfflineGenerator::is_overloaded() const {
  return engine_.memory().occupancy() > kPreemptAbove;
}

ScheduledRequest* OfflineGenerator::next_waiting() {
  if (!scheduler_.waiting().empty()) return &scheduler_.waiting().begin()->second;
  auto drawn = queue_.draw();
  if (!drawn) return nullptr;
  ScheduledRequest& request = scheduler_.add(drawn->work.request);
  request.after_end = std::move(drawn->work.after_end);
  request.shared_prefix = request.is_scoring() ? 0 : drawn->shared;
  return &request;
}

}  // namespace spillway
