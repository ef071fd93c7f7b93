#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <optional>
#include <string>
#include <string_view>

#include "chat/reply.h"
#include "engine/scheduler_interface.h"

namespace spillway::server {

// Safe to share between threads.
class Metrics {
 public:
  Metrics();

  void count_request(std::string_view api, std::string_view outcome);
  void count_tokens(const Reply& reply);

  std::string to_text(const std::optional<SchedulerStatus>& scheduler) const;

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Counter& prompt_tokens_;
  prometheus::Counter& cached_tokens_;
  prometheus::Counter& generated_tokens_;
  prometheus::Counter& decode_seconds_;
  prometheus::Histogram& first_token_seconds_;
};

}  // namespace spillway::server
