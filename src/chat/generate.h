#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/chat_model.h"
#include "chat/constraint.h"
#include "chat/event.h"
#include "chat/prompt.h"
#include "chat/reply.h"
#include "chat/sampler.h"
#include "engine/scheduler_interface.h"

namespace spillway {

struct GenerationOptions {
  SamplingOptions sampling;
  std::optional<size_t> max_tokens;  // reasoning counts
  std::vector<std::string> stop;
  std::optional<size_t> reasoning_budget;
  std::optional<LogprobOptions> logprobs;
  ReplyRules rules;
  std::shared_ptr<Constraint> constraint;  // that enforces the rules; it serves one generation
};

// Follows a generation, on the thread that called generate(), so it may block. If it throws, the
// generation is cancelled.
struct Observer {
  std::function<void(const CacheHit&)> on_start = [](const CacheHit&) {};
  std::function<void(double done, size_t total)> on_prefill = [](double, size_t) {};
  // For each token but the stop token, before any event that it completes. Only with `scoring`.
  std::function<void(const ScoredToken&)> on_score = [](const ScoredToken&) {};
  EventSink on_event = [](const Event&) {};
  // Is polled at least ten times a second, in the queue and during prefill too, so it may also keep
  // a connection alive.
  std::function<bool()> cancelled = [] { return false; };
};

// Throws Error if `prompt` is empty or leaves no room for a reply. A prompt is never truncated.
void check_fits(const Prompt& prompt, size_t context);

// Returns when the reply has ended, or as soon as it is cancelled. `model` must outlive
// `scheduler`.
Reply generate(const ChatModel& model, SchedulerInterface& scheduler, const Prompt& prompt,
               const GenerationOptions& options, const Observer& observer);

}  // namespace spillway
