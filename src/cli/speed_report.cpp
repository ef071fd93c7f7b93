#include "cli/speed_report.h"

#include <array>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "base/or_null.h"
#include "bench/quantile.h"
#include "cli/expert_report.h"

namespace spillway::cli {
namespace {

using Runs = std::span<const SpeedRun>;
using PhaseOf = std::optional<PhaseSpeed> SpeedRun::*;
using Figure = std::function<std::optional<double>(const SpeedRun&)>;

constexpr auto kTimes = std::to_array<std::pair<const char*, double TokenTime::*>>({
    {"disk_wait", &TokenTime::disk},
    {"copy", &TokenTime::copy},
    {"experts", &TokenTime::experts},
    {"attention", &TokenTime::attention},
    {"head", &TokenTime::head},
});

// Null if no run has the figure.
Json spread(Runs runs, const Figure& figure) {
  std::vector<double> samples;
  for (const SpeedRun& run : runs) {
    if (const std::optional<double> sample = figure(run)) samples.push_back(*sample);
  }
  if (samples.empty()) return nullptr;
  return {{"median", quantile(samples, 0.5)},
          {"min", quantile(samples, 0)},
          {"max", quantile(samples, 1)}};
}

Figure of_phase(PhaseOf which, auto read) {
  return [=](const SpeedRun& run) -> std::optional<double> {
    const std::optional<PhaseSpeed>& phase = run.*which;
    if (!phase) return std::nullopt;
    return std::invoke(read, *phase);
  };
}

Figure of_peer(std::optional<double> PeerRun::* figure) {
  return [=](const SpeedRun& run) { return run.peer ? *run.peer.*figure : std::nullopt; };
}

Figure ratio(Figure above, Figure below) {
  return [above = std::move(above), below = std::move(below)](const SpeedRun& run) {
    const std::optional<double> top = above(run);
    const std::optional<double> bottom = below(run);
    return top && bottom ? std::optional(*top / *bottom) : std::nullopt;
  };
}

Json describe_limit(Runs runs, PhaseOf which) {
  const std::optional<PhaseSpeed>& last = runs.back().*which;
  if (!last) return nullptr;
  const Figure limit = of_phase(which, [](const PhaseSpeed& phase) { return phase.limit.tps; });
  return {{"tps", spread(runs, limit)["median"]},
          {"share", spread(runs, ratio(of_phase(which, &PhaseSpeed::tps), limit))["median"]},
          {"limited_by", last->limit.limited_by}};
}

Json describe_time(Runs runs, PhaseOf which) {
  if (!(runs.back().*which).value_or(PhaseSpeed{}).time) return nullptr;
  Json json;
  for (const auto& [name, part] : kTimes) {
    double sum = 0;
    for (const SpeedRun& run : runs)
      sum += (run.*which).value_or(PhaseSpeed{}).time.value_or(TokenTime{}).*part;
    json[name] = sum / static_cast<double>(runs.size());
  }
  return json;
}

Json describe_gpu(Runs runs, PhaseOf which) {
  const std::optional<PhaseSpeed>& last = runs.back().*which;
  if (!last || !last->gpu) return nullptr;
  const auto median = [&](double GpuActivity::* count) -> Json {
    const auto read = [=](const PhaseSpeed& phase) {
      return phase.gpu.value_or(GpuActivity{}).*count;
    };
    return spread(runs, of_phase(which, read))["median"];
  };
  return {{"kernels", median(&GpuActivity::kernels)},
          {"host_waits", median(&GpuActivity::host_waits)}};
}

Json sum_experts(Runs runs, PhaseOf which) {
  ExpertStats sum;
  for (const SpeedRun& run : runs) sum += (run.*which).value_or(PhaseSpeed{}).experts;
  return describe_experts(sum);
}

Json describe_conditions(const SpeedTest& test, const SpeedResult& result) {
  const auto rate = [&](double MachineRates::* which) {
    return spread(result.runs, [=](const SpeedRun& run) {
      return run.rates.*which > 0 ? std::optional(run.rates.*which) : std::nullopt;
    });
  };
  const Conditions& conditions = result.conditions;
  return {{"processor", conditions.processor},
          {"instruction_set", conditions.instruction_set},
          {"threads", conditions.threads},
          {"installed_ram", conditions.installed_ram},
          {"ram_budget", conditions.ram_budget},
          {"vram_budget", or_null(conditions.vram_budget)},
          {"reads", conditions.reads},
          {"cold", test.cold},
          {"bytes_per_s",
           {{"ram", rate(&MachineRates::ram)},
            {"disk", rate(&MachineRates::disk)},
            {"vram", rate(&MachineRates::vram)},
            {"pcie", rate(&MachineRates::link)}}},
          {"cpu_flops", rate(&MachineRates::cpu_flops)},
          {"gpu_flops", rate(&MachineRates::gpu_flops)},
          {"other_cores_busy", result.other_load.programs},
          {"cores_stolen", result.other_load.stolen}};
}

Json describe_peer(const SpeedResult& result) {
  const Runs runs = result.runs;
  const std::optional<PeerRun>& last = runs.back().peer;
  if (!last) return nullptr;
  const Figure prefill = of_peer(&PeerRun::prefill_tps);
  const Figure decode = of_peer(&PeerRun::decode_tps);
  const Figure launch = of_peer(&PeerRun::launch_seconds);
  return {
      {"command", result.peer_command},
      {"version", last->version},
      {"prefill_tps", spread(runs, prefill)},
      {"decode_tps", spread(runs, decode)},
      {"launch_s", spread(runs, launch)},
      {"prefill_ratio",
       spread(runs, ratio(of_phase(&SpeedRun::prefill, &PhaseSpeed::tps), prefill))},
      {"decode_ratio", spread(runs, ratio(of_phase(&SpeedRun::decode, &PhaseSpeed::tps), decode))},
      {"launch_ratio", spread(runs, ratio(launch, &SpeedRun::launch_seconds))}};
}

Json describe_draft(const SpeedTest& test, const SpeedResult& result) {
  if (!test.acceptance) return nullptr;
  const Figure per_pass = of_phase(&SpeedRun::decode, &PhaseSpeed::tokens_per_pass);
  return {{"tokens", result.conditions.draft_tokens},
          {"forced_acceptance", *test.acceptance},
          {"tokens_per_pass", spread(result.runs, per_pass)["median"]}};
}

std::string describe_routing(const RoutingTrace* trace) {
  if (!trace) return "the model's own, on random tokens";
  return fmt::format("replayed from a trace of {}, its {} layers and {} tokens tiled",
                     trace->model(), trace->layers(), trace->tokens());
}

}  // namespace

Json describe_speed(const SpeedTest& test, const SpeedResult& result) {
  const Runs runs = result.runs;
  const auto seconds = [&](const PhaseSpeed& phase) {
    return static_cast<double>(test.prompt) / phase.tps;
  };
  return {{"prompt", test.prompt},
          {"generate", test.generate},
          {"runs", test.runs},
          {"depth", test.depth},
          {"device", result.conditions.devices},
          {"routing", describe_routing(test.routing)},
          {"draft", describe_draft(test, result)},
          {"conditions", describe_conditions(test, result)},
          {"prefill_tps", spread(runs, of_phase(&SpeedRun::prefill, &PhaseSpeed::tps))},
          {"decode_tps", spread(runs, of_phase(&SpeedRun::decode, &PhaseSpeed::tps))},
          {"ttft_s", spread(runs, of_phase(&SpeedRun::prefill, seconds))},
          {"launch_s", spread(runs, &SpeedRun::launch_seconds)},
          {"prefill_limit", describe_limit(runs, &SpeedRun::prefill)},
          {"decode_limit", describe_limit(runs, &SpeedRun::decode)},
          {"prefill_time_s", describe_time(runs, &SpeedRun::prefill)},
          {"decode_time_s", describe_time(runs, &SpeedRun::decode)},
          {"prefill_experts", sum_experts(runs, &SpeedRun::prefill)},
          {"decode_experts", sum_experts(runs, &SpeedRun::decode)},
          {"decode_gpu", describe_gpu(runs, &SpeedRun::decode)},
          {"peer", describe_peer(result)}};
}

}  // namespace spillway::cli
