#include "engine/scheduling/online_admission.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"
#include "engine/prefix_cache/common_prefix.h"

namespace spillway {
namespace {

using std::views::values;

// Whether `request` is better off letting `other` compute what their prompts share. If so, `other`
// is asked for a snapshot there.
bool waits_for(Scheduler& scheduler, const ScheduledRequest& request, ScheduledRequest& other) {
  if (request.is_finished() || request.is_scoring() || !other.sequence) return false;
  size_t rows = std::min(other.remaining(), scheduler.engine().setup().plan.prefill_chunk);
  size_t chunk_end = other.computed();
  double progress = 0;
  if (const Batch* prefill = scheduler.prefill(); prefill && other.in_batch) {
    const auto is_its = [&](const BatchEntry& entry) { return &entry.request == &other; };
    rows = std::ranges::find_if(prefill->entries(), is_its)->rows;
    chunk_end += rows;
    progress = prefill->progress();
  }
  size_t shared = common_prefix(std::span(request.tokens).first(request.tokens.size() - 1),
                                std::span(other.tokens).first(other.prompt_tokens));
  if (other.is_finished()) shared = std::min(shared, chunk_end);
  if (shared <= other.computed()) return false;

  const size_t saved = minus(shared, scheduler.kv_cache().prefix_cache().reusable(request.tokens));
  const double wait = (1 - progress) * static_cast<double>(rows);
  if (saved < kShortPrompt || 2 * static_cast<double>(saved) < wait) return false;
  if (shared > chunk_end && other.snapshot_schedule.reason_at(shared) < SnapshotReason::kLikely) {
    other.snapshot_schedule.add({shared, SnapshotReason::kDivergence});
  }
  return true;
}

}  // namespace

void OnlineAdmission::admit(Scheduler& scheduler) {
  RequestQueue& waiting = scheduler.waiting();
  const auto running = scheduler.running() | values;
  size_t free_slots = scheduler.engine().setup().options.parallel;
  for (ScheduledRequest& other : running) {
    const auto is_retry = [&](const ScheduledRequest& request) {
      return waits_for(scheduler, request, other);
    };
    if (other.is_finished()) {
      other.is_awaited = std::ranges::any_of(waiting | values, is_retry);
    } else {
      --free_slots;
    }
  }
  for (auto next = waiting.begin(); next != waiting.end() && free_slots > 0;) {
    ScheduledRequest& request = (next++)->second;
    const auto has_its_prefix = [&](ScheduledRequest& other) {
      return waits_for(scheduler, request, other);
    };
    if (request.is_finished() || std::ranges::any_of(running, has_its_prefix)) continue;
    if (!scheduler.kv_cache().has_room_for(request)) return;
    if (scheduler.start(request)) --free_slots;
  }
}

}  // namespace spillway
