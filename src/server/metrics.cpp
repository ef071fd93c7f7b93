#include "server/metrics.h"

#include <prometheus/gauge.h>
#include <prometheus/text_serializer.h>

#include <cstdint>

namespace spillway::server {
namespace {

using prometheus::Registry;

auto& counters(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("spillway_" + name).Help(help).Register(registry);
}

// Returns a function that sets one of the family.
auto gauges(Registry& registry, const std::string& name, const std::string& help) {
  auto& family = prometheus::BuildGauge().Name("spillway_" + name).Help(help).Register(registry);
  return [&family](const prometheus::Labels& labels, uint64_t value) {
    family.Add(labels).Set(static_cast<double>(value));
  };
}

void describe_tiers(Registry& registry, const SchedulerStatus& scheduler) {
  const auto budget = gauges(registry, "budget_bytes", "The most that a tier may hold.");
  const auto used = gauges(registry, "tier_bytes", "What a tier holds.");
  const auto describe = [&](const std::string& tier, const MemoryUse& use) {
    budget({{"tier", tier}}, use.budget);
    used({{"tier", tier}, {"use", "weights"}}, use.weights);
    used({{"tier", tier}, {"use", "experts"}}, use.experts);
    used({{"tier", tier}, {"use", "state"}}, use.state);
  };
  describe("ram", scheduler.ram);
  if (scheduler.vram) describe("vram", *scheduler.vram);
  used({{"tier", "disk"}, {"use", "experts"}}, scheduler.expert_bytes);
  used({{"tier", "disk"}, {"use", "state"}}, scheduler.saved_bytes);
}

void describe_work(Registry& registry, const SchedulerStatus& scheduler) {
  gauges(registry, "context_tokens", "The most tokens that a request may reach.")(
      {}, scheduler.context);
  const auto jobs = gauges(registry, "requests_active", "Requests that have not ended.");
  jobs({{"state", "waiting"}}, scheduler.waiting);
  jobs({{"state", "running"}}, scheduler.running);
  jobs({{"state", "paused"}}, scheduler.paused);
  const auto snapshots = gauges(registry, "snapshots", "States that a prompt can resume from.");
  snapshots({{"place", "memory"}}, scheduler.snapshots);
  snapshots({{"place", "disk"}}, scheduler.saved_snapshots);

  const auto total = [&](const std::string& name, const std::string& help, auto value) {
    counters(registry, name, help).Add({}).Increment(static_cast<double>(value));
  };
  const ExpertStats& experts = scheduler.experts;
  total("expert_hits_total", "Experts found in RAM or VRAM.", experts.hits);
  total("expert_misses_total", "Experts that had to be read from disk.", experts.misses);
  total("expert_read_bytes_total", "Bytes of experts read from disk.", experts.bytes_read);
  total("expert_wait_seconds_total", "Time spent waiting for experts.", experts.wait_seconds);
  total("drafted_tokens_total", "Draft tokens proposed for speculative decoding.",
        scheduler.drafts.drafted);
  total("accepted_tokens_total", "Guessed tokens that were right.", scheduler.drafts.accepted);
}

}  // namespace

Metrics::Metrics()
    : requests_(counters(registry_, "requests_total", "Requests that have ended.")),
      prompt_tokens_(
          counters(registry_, "prompt_tokens_total", "Prompts' tokens, cached or not.").Add({})),
      cached_tokens_(
          counters(registry_, "cached_tokens_total", "Prompts' tokens that were reused.").Add({})),
      generated_tokens_(counters(registry_, "generated_tokens_total", "Replies' tokens.").Add({})),
      decode_seconds_(
          counters(registry_, "decode_seconds_total", "Time from first tokens to last.").Add({})),
      first_token_seconds_(
          prometheus::BuildHistogram()
              .Name("spillway_time_to_first_token_seconds")
              .Help("With the time in the queue.")
              .Register(registry_)
              .Add({}, prometheus::Histogram::BucketBoundaries{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30,
                                                               60, 120, 300, 600, 1800})) {}

void Metrics::count_request(std::string_view api, std::string_view outcome) {
  requests_.Add({{"api", std::string(api)}, {"outcome", std::string(outcome)}}).Increment();
}

void Metrics::count_tokens(const Reply& reply) {
  prompt_tokens_.Increment(static_cast<double>(reply.prompt_tokens));
  cached_tokens_.Increment(static_cast<double>(reply.cache_hit.tokens));
  generated_tokens_.Increment(static_cast<double>(reply.generated_tokens));
  decode_seconds_.Increment(reply.decode_seconds);
  if (reply.generated_tokens > 0) first_token_seconds_.Observe(reply.first_token_seconds);
}

std::string Metrics::to_text(const std::optional<SchedulerStatus>& scheduler) const {
  Registry present;
  if (scheduler) {
    describe_tiers(present, *scheduler);
    describe_work(present, *scheduler);
  }
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(registry_.Collect()) + serializer.Serialize(present.Collect());
}

}  // namespace spillway::server
