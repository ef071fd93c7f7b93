#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "api/api.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "chat/prompt.h"
#include "chat/reply.h"
#include "engine/scheduler_interface.h"
#include "server/metrics.h"
#include "server/server.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway::server {

// What is kept of a request that reached the model.
struct Record {
  struct Divergence {
    size_t token = 0;
    std::optional<size_t> message;
    std::optional<std::string> text;  // from there on, if prompts are logged
  };

  std::string id;
  std::string_view api;
  FinishReason finish_reason = FinishReason::kCancelled;
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;
  size_t generated_tokens = 0;
  std::optional<Divergence> divergence;
  std::optional<double> first_token_seconds;
  std::optional<double> prefill_rate;
  std::optional<double> decode_rate;
};

// Tells of the server's work in the log, /status and /metrics. Safe to share between threads. An
// `api` is a constant of ours.
class Monitor {
 public:
  Monitor(std::string model_name, Logging logging);

  void answered(std::string_view api, const std::string& id, const Prompt& prompt,
                const Reply& reply, const Tokenizer& tokenizer);
  void failed(std::string_view api, const api::Failure& failure);

  // Adds what it knows to `engine`, which is from describe_engine().
  Json status(const Json& engine) const;
  // There is no scheduler while the model loads.
  std::string metrics(const std::optional<SchedulerStatus>& scheduler) const {
    return metrics_.to_text(scheduler);
  }

 private:
  std::string model_name_;
  Logging logging_;
  Stopwatch uptime_;
  Metrics metrics_;

  mutable std::mutex mutex_;
  std::deque<Record> recent_;  // newest first
  size_t served_ = 0;
};

}  // namespace spillway::server
