#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "engine/prefix_cache/snapshot_schedule.h"
#include "engine/request.h"
#include "engine/speculation/prompt_lookup.h"
#include "state/sequence.h"

namespace spillway {

// A request, and how far the scheduler has got with it.
struct ScheduledRequest {
  enum class Status : uint8_t { kWaiting, kRunning, kFinished };

  ScheduledRequest(uint64_t number, std::shared_ptr<Request> request)
      : arrival(number),
        callbacks(std::move(request)),
        tokens(callbacks->prompt().begin(), callbacks->prompt().end()),
        prompt_tokens(tokens.size()),
        snapshot_schedule(callbacks->breakpoints(), prompt_tokens) {}

  bool is_finished() const { return status == Status::kFinished; }
  // Whether it can join a batch.
  bool is_ready() const { return status == Status::kRunning && !in_batch; }
  bool is_decoding() const { return tokens.size() > prompt_tokens && remaining() == 1; }
  bool is_scoring() const {
    return callbacks && callbacks->scores_prompt() && scored + 1 < prompt_tokens;
  }

  // The tokens whose state the sequence has, and the others.
  size_t computed() const { return sequence ? sequence->length() : 0; }
  size_t remaining() const { return tokens.size() - computed(); }
  Sequence& state() {
    if (!sequence) throw std::logic_error("only a running request has a sequence");
    return *sequence;
  }

  // Calls the client, unless the request has finished. If the call throws, the request fails.
  void notify(const auto& call) {
    try {
      if (!is_finished()) call(*callbacks);
    } catch (...) {
      finish(std::current_exception());
    }
  }
  void finish(const std::exception_ptr& error = nullptr) {
    if (!is_finished()) failure = error;
    status = Status::kFinished;
  }

  uint64_t arrival;
  Status status = Status::kWaiting;
  bool in_batch = false;
  std::shared_ptr<Request> callbacks;  // null once it has been retired
  std::function<void()> after_end;     // is called after the client's on_end()
  std::exception_ptr failure;

  std::vector<Token> tokens;  // the prompt's, then the sampled ones
  size_t prompt_tokens;
  size_t scored = 0;  // prompt tokens whose logits the client has had
  std::optional<Sequence> sequence;
  std::unique_ptr<MemoryReservation> host_memory;

  // For the prefix cache.
  SnapshotSchedule snapshot_schedule;
  std::optional<size_t> cached_tokens;  // when it first started
  size_t last_snapshot = 0;
  size_t shared_prefix = 0;  // tokens that the offline requests after it begin with too
  bool is_awaited = false;   // its client has left, and a retry waits for its prefill

  // For speculative decoding.
  PromptLookup lookup;
  std::vector<float> hidden_state;  // that the draft head starts from
  size_t hidden_state_at = 0;       // the computed() at which that holds

  std::vector<uint16_t> routing;  // that is yet to be written to a trace
};

// By arrival. A request keeps its address when it moves from one queue to another.
using RequestQueue = std::map<uint64_t, ScheduledRequest>;

}  // namespace spillway
