#include "server/engine_view.h"

#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>
#include <ranges>
#include <span>
#include <system_error>
#include <vector>

namespace spillway::server {
namespace {

constexpr float kUsageTokens = 10'000;

Json describe(const MemoryUse& use) {
  return {{"budget", use.budget},
          {"weights", use.weights},
          {"experts", use.experts},
          {"state", use.state}};
}

Json describe(const DecodeTime& time) {
  return {{"tokens", time.tokens},   {"disk_s", time.disk},         {"experts_s", time.experts},
          {"layers_s", time.layers}, {"sampling_s", time.sampling}, {"drafts_s", time.drafts}};
}

Json describe_disk(const SchedulerStatus& scheduler, const std::string& model_path) {
  std::error_code failed;
  const std::filesystem::space_info space = std::filesystem::space(model_path, failed);
  return {{"experts", scheduler.expert_bytes},
          {"saved_state", scheduler.saved_bytes},
          {"capacity", failed ? Json() : Json(space.capacity)},
          {"free", failed ? Json() : Json(space.available)}};
}

// 0.7, and not the 0.699999988 that widening gives.
Json shortest(float value) { return Json::parse(fmt::format("{}", value)); }

Json describe_defaults(const ChatModel& model) {
  const SamplingOptions& sampling = model.config().sampling;
  return {{"temperature", shortest(sampling.temperature)},
          {"top_p", shortest(sampling.top_p)},
          {"top_k", sampling.top_k},
          {"min_p", shortest(sampling.min_p)},
          {"repetition_penalty", shortest(sampling.repetition_penalty)},
          {"presence_penalty", shortest(sampling.presence_penalty)},
          {"frequency_penalty", shortest(sampling.frequency_penalty)},
          {"can_think", model.markup().reasoning.has_value()}};
}

char letter(ExpertMap::Tier tier) {
  if (tier == ExpertMap::Tier::kVram) return 'v';
  return tier == ExpertMap::Tier::kRam ? 'r' : 'd';
}

long uses(float share) { return std::lround(share * kUsageTokens); }

}  // namespace

Json describe_engine(const ChatService& chat) {
  const SchedulerStatus scheduler = chat.scheduler().status();
  return {{"devices", scheduler.devices},
          {"context", scheduler.context},
          {"defaults", describe_defaults(chat.model())},
          {"ram", describe(scheduler.ram)},
          {"vram", scheduler.vram ? describe(*scheduler.vram) : Json()},
          {"disk", describe_disk(scheduler, chat.model().path())},
          {"experts",
           {{"hits", scheduler.experts.hits},
            {"misses", scheduler.experts.misses},
            {"hit_rate", scheduler.experts.hit_rate()},
            {"bytes_read", scheduler.experts.bytes_read}}},
          {"drafts",
           {{"head", scheduler.has_draft_head},
            {"passes", scheduler.drafts.passes},
            {"drafted", scheduler.drafts.drafted},
            {"accepted", scheduler.drafts.accepted}}},
          {"work",
           {{"at_s", scheduler.work.at_seconds},
            {"prefill_tokens", scheduler.work.prefill_tokens},
            {"generated_tokens", scheduler.work.decoded_tokens}}},
          {"decode_time", describe(scheduler.work.decode)},
          {"requests",
           {{"waiting", scheduler.waiting},
            {"running", scheduler.running},
            {"paused", scheduler.paused}}},
          {"snapshots", {{"in_memory", scheduler.snapshots}, {"saved", scheduler.saved_snapshots}}},
          {"leaked", {{"bytes", scheduler.leaked_bytes}, {"slots", scheduler.leaked_slots}}}};
}

std::string spell_map(const ExpertMap& map) {
  using std::views::transform;
  const size_t width = map.experts_per_layer;
  std::vector<std::string> tiers;
  std::vector<std::string> usage;
  for (size_t first = 0; first < map.tiers.size(); first += width) {
    const auto letters = std::span(map.tiers).subspan(first, width) | transform(letter);
    const auto counts = std::span(map.usage).subspan(first, width) | transform(uses);
    tiers.push_back(fmt::format(R"("{}")", std::string(letters.begin(), letters.end())));
    usage.push_back(fmt::format("[{}]", fmt::join(counts, ",")));
  }
  return fmt::format(R"({{"layers":{},"experts_per_layer":{},"tiers":[{}],"usage":[{}]}})",
                     map.layers(), width, fmt::join(tiers, ","), fmt::join(usage, ","));
}

}  // namespace spillway::server
