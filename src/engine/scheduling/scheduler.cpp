#include "engine/scheduling/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

using Status = ScheduledRequest::Status;
using std::views::values;

// Decodes stand still for one block of a prefill, so its chunk is smaller while there are any.
constexpr size_t kChunkBesideDecodes = 2048;
// Longer than clients wait before they try again.
constexpr double kRetrySeconds = 120;

void move_request(const ScheduledRequest& request, RequestQueue& from, RequestQueue& to) {
  to.insert(from.extract(request.arrival));
}

bool is_wanted(const BatchEntry& entry) {
  return !entry.request.is_finished() || entry.request.is_awaited;
}

}  // namespace

Scheduler::Scheduler(Engine& engine, AdmissionPolicy& policy, const SchedulerOptions& options)
    : engine_(engine),
      policy_(policy),
      options_(options),
      interleaves_(engine.setup().options.parallel > 1),
      kv_cache_(engine, running_, options.prefix_caching, options.folder),
      drafter_(engine, kv_cache_) {}

ScheduledRequest& Scheduler::add(const std::shared_ptr<Request>& request) {
  const uint64_t arrival = arrivals_++;
  ScheduledRequest& added = waiting_.try_emplace(arrival, arrival, request).first->second;
  added.notify([&](Request& /*client*/) { engine_.check_prompt(added.tokens); });
  has_changed_ = true;
  return added;
}

bool Scheduler::step() {
  const auto busy = engine_.memory().mark_busy();
  fit_budget();
  if (std::exchange(has_changed_, false)) policy_.admit(*this);

  if (!prefill_) return begin_prefill() || run_decode(kShortPrompt) || has_changed_;
  if (std::ranges::none_of(prefill_->entries(), is_wanted)) return wait_for_retry();

  const Stopwatch clock;
  const size_t shorter_prompt = prefill_->entries().front().request.remaining() / 2;
  if (interleaves_ && decode_credit_ > 0 && run_decode(shorter_prompt)) {
    decode_credit_ -= clock.seconds();
  } else {
    advance_prefill();
    decode_credit_ = std::min(decode_credit_, 0.0) + clock.seconds();
  }
  return true;
}

bool Scheduler::begin_prefill() {
  const std::vector<ScheduledRequest*> ready = ready_requests();
  const auto is_long = [this](const ScheduledRequest* request) {
    return request->remaining() > (interleaves_ ? kShortPrompt : 1);
  };
  if (std::ranges::none_of(ready, is_long)) return false;

  size_t chunk = engine_.setup().plan.prefill_chunk;
  if (interleaves_ && std::ranges::any_of(ready, &ScheduledRequest::is_decoding)) {
    chunk = std::min(chunk, kChunkBesideDecodes);
  }
  std::unique_ptr<Batch> batch = new_batch();
  // Prompts of about one size share a pass over the experts, and neither waits long for that.
  const auto can_share = [&](size_t rows) {
    const size_t first = batch->entries().front().rows;
    return rows <= 2 * first && first <= 2 * rows && batch->rows() + rows <= chunk;
  };
  for (ScheduledRequest* request : ready) {
    const size_t rows = request->remaining();
    if (!interleaves_ || (is_long(request) && (batch->rows() == 0 || can_share(rows)))) {
      add_to(*batch, *request, std::min(rows, chunk - batch->rows()));
    }
  }
  if (batch->rows() == 0) return false;
  trim_prefix_cache();
  prefill_ = std::move(batch);
  advance_prefill();
  return true;
}

void Scheduler::advance_prefill() {
  since_prefill_advanced_ = {};
  if (advance(*prefill_)) return;
  prefill_.reset();
  has_changed_ = true;
}

// A chunk yields no state until its last block, which can be minutes away. So when its client
// leaves, the prefill is paused in case of a retry, for as long as no other request needs its
// place.
bool Scheduler::wait_for_retry() {
  const auto needs_prefill = [this](const ScheduledRequest& request) {
    return request.is_ready() && (!interleaves_ || request.remaining() > kDecodeRows);
  };
  if (waiting_.empty() && std::ranges::none_of(running_ | values, needs_prefill) &&
      since_prefill_advanced_.seconds() < kRetrySeconds) {
    const auto is_unretired = [](const ScheduledRequest& request) {
      return request.is_finished() && request.callbacks;
    };
    return run_decode(kDecodeRows) || std::ranges::any_of(running_ | values, is_unretired);
  }
  drop_prefill();
  return true;
}

void Scheduler::drop_prefill() {
  if (!prefill_) return;
  for (const BatchEntry& entry : prefill_->entries()) {
    // Recurrent state is part of the way through the chunk, and cannot be rewound.
    if (!entry.request.state().rewindable()) preempt(entry.request);
  }
  prefill_.reset();
  has_changed_ = true;
}

bool Scheduler::run_decode(size_t longest_prompt) {
  const std::unique_ptr<Batch> batch = new_batch();
  std::vector<ScheduledRequest*> prompts;
  for (ScheduledRequest* request : ready_requests()) {
    if (request->remaining() == 1) {
      add_to(*batch, *request, 1);
    } else if (interleaves_ && request->remaining() <= std::max(longest_prompt, kShortPrompt)) {
      prompts.push_back(request);
    }
  }
  const size_t most_rows = batch->rows() > 0 ? batch->rows() + kShortPrompt : kDecodeRows;
  const size_t chunk = engine_.setup().plan.prefill_chunk;
  std::ranges::stable_sort(prompts, {}, &ScheduledRequest::remaining);
  for (ScheduledRequest* request : prompts) {
    add_to(*batch, *request, std::min({request->remaining(), most_rows - batch->rows(), chunk}));
  }
  if (batch->rows() == 0) return false;
  trim_prefix_cache();
  while (advance(*batch)) continue;
  has_changed_ = has_changed_ || !prompts.empty();
  return true;
}

std::unique_ptr<Batch> Scheduler::new_batch() {
  return std::make_unique<Batch>(
      Batch::Context{engine_, kv_cache_, drafter_, work_, options_.recorder});
}

// A list of its own, because adding a request to a batch may take others off the queue.
std::vector<ScheduledRequest*> Scheduler::ready_requests() {
  std::vector<ScheduledRequest*> ready;
  for (ScheduledRequest& request : running_ | values) {
    if (request.is_ready()) ready.push_back(&request);
  }
  return ready;
}

void Scheduler::add_to(Batch& batch, ScheduledRequest& request, size_t rows) {
  if (rows > 0 && reserve(request, rows)) batch.add(request, rows);
}

// Returns whether the batch has further to go. An error fails its requests, and no others.
bool Scheduler::advance(Batch& batch) {
  try {
    batch.advance();
    return !batch.done();
  } catch (...) {
    for (const BatchEntry& entry : batch.entries()) {
      fail(entry.request);
      entry.request.sequence.reset();
    }
    return false;
  }
}

// With the exception that is being handled.
void Scheduler::fail(ScheduledRequest& request) {
  if (options_.stop_on_failure) throw;
  request.finish(std::current_exception());
  has_changed_ = true;
}

bool Scheduler::start(ScheduledRequest& request) {
  move_request(request, waiting_, running_);
  request.status = Status::kRunning;
  try {
    const CacheHit hit = kv_cache_.allocate(request);
    if (request.cached_tokens) return true;
    request.cached_tokens = hit.tokens;
    // An offline result must not depend on the requests that ran beside it.
    request.notify([&](Request& callbacks) {
      callbacks.on_start(options_.prefix_caching ? hit : CacheHit{});
    });
    has_changed_ = has_changed_ || request.is_finished();
    return !request.is_finished();
  } catch (const OutOfMemory&) {
    if (running_.size() > 1) {
      preempt(request);
    } else {
      fail(request);
    }
  } catch (...) {
    fail(request);
  }
  return false;
}

bool Scheduler::reserve(ScheduledRequest& request, size_t rows) {
  while (request.is_ready()) {
    try {
      kv_cache_.reserve(request, rows);
      return true;
    } catch (const OutOfMemory&) {
      if (running_.size() > 1) {
        preempt_youngest(request.arrival);
      } else if (!std::exchange(request.host_memory, nullptr)) {
        fail(request);
      }
    }
  }
  return false;
}

bool Scheduler::preempt_youngest(uint64_t oldest_victim) {
  for (ScheduledRequest& request : running_ | values | std::views::reverse) {
    if (request.arrival < oldest_victim) break;
    if (!request.is_ready()) continue;
    preempt(request);
    return has_changed_ = true;
  }
  return false;
}

// The request gives up its memory, and is computed again when it is next admitted.
void Scheduler::preempt(ScheduledRequest& request) {
  request.sequence.reset();
  request.host_memory.reset();
  request.notify([](Request& callbacks) { callbacks.on_preempt(); });
  if (request.is_finished()) return;
  request.status = Status::kWaiting;
  move_request(request, running_, waiting_);
  is_out_of_memory_ = true;
}

void Scheduler::on_budgets_changed() {
  trim_prefix_cache();
  fit_budget();
  has_changed_ = true;
}

// Dropping the prefill comes first, and is often enough.
void Scheduler::fit_budget() {
  while (!prefill_ && running_.size() > 1 && policy_.is_overloaded() && preempt_youngest())
    continue;
  const MemoryManager& memory = engine_.memory();
  if (memory.is_over_budget()) drop_prefill();
  while (memory.is_over_budget() && (kv_cache_.evict_unsaved() || preempt_youngest())) continue;
}

void Scheduler::trim_prefix_cache() {
  size_t pending = 0;
  if (prefill_) {
    for (const BatchEntry& entry : prefill_->entries()) pending += entry.snapshots.size();
  }
  kv_cache_.trim(pending);
}

// A request stays for as long as the prefill has its sequence, but its client is told at once.
bool Scheduler::retire() {
  const auto busy = engine_.memory().mark_busy();
  size_t removed = 0;
  for (RequestQueue* queue : {&running_, &waiting_}) {
    for (ScheduledRequest& request : *queue | values) {
      request.notify([&](const Request& callbacks) {
        if (callbacks.cancelled()) request.finish();
      });
      if (!request.is_finished()) continue;
      retire_client(request);
      if (request.in_batch) continue;
      kv_cache_.release(request);
      if (options_.recorder) options_.recorder->write(request.routing);
    }
    removed += std::erase_if(*queue, [](const auto& item) {
      return item.second.is_finished() && !item.second.in_batch;
    });
  }
  if (removed == 0 && retired_.empty()) return false;
  has_changed_ = true;
  is_out_of_memory_ = false;
  trim_prefix_cache();
  return true;
}

void Scheduler::retire_client(ScheduledRequest& request) {
  if (!request.callbacks) return;
  retired_.push_back({std::move(request.callbacks), request.failure, std::move(request.after_end)});
}

size_t Scheduler::notify_retired() {
  const std::vector<Retired> retired = std::exchange(retired_, {});
  for (const auto& [callbacks, failure, after_end] : retired) {
    callbacks->on_end(failure);
    if (after_end) after_end();
  }
  return retired.size();
}

void Scheduler::fail_all(const std::exception_ptr& error) {
  const auto busy = engine_.memory().mark_busy();
  drop_prefill();
  for (RequestQueue* queue : {&running_, &waiting_}) {
    for (ScheduledRequest& request : *queue | values) {
      request.finish(error);
      retire_client(request);
    }
  }
}

}  // namespace spillway
