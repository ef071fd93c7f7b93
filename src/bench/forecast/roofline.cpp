#include "bench/forecast/roofline.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "engine/planning/matrix_work.h"

namespace spillway {
namespace {

// For a routed layer, as measured on an H100: its small kernels and its routing's trip to the host,
// and what comes on top where it misses any expert.
constexpr double kGpuWaitSeconds = 80e-6;
constexpr double kGpuMissWaitSeconds = 60e-6;

struct Cost {
  double seconds;
  std::string_view of;
};

Cost cost(double amount, double rate, std::string_view of) {
  return {amount > 0 && rate > 0 ? amount / rate : 0, of};
}

Cost largest(std::initializer_list<Cost> costs) {
  return std::ranges::max(costs, {}, &Cost::seconds);
}

struct DecodeCosts {
  DecodeCosts(const Traffic& traffic, const MachineRates& rates)
      : vram(cost(traffic.vram, rates.vram, "VRAM")),
        ram(cost(traffic.ram, rates.ram, "RAM")),
        either(
            cost(traffic.either,
                 std::max({rates.ram, rates.link, rates.ram_beside_link + rates.link_beside_ram}),
                 "RAM and PCIe")),
        disk(cost(traffic.disk, rates.disk, "disk")) {}

  Limit taking(double seconds) const {
    return {1 / seconds, largest({vram, ram, either, disk}).of};
  }

  Cost vram;
  Cost ram;
  Cost either;
  Cost disk;
};

double routed_share(const Model& model) {
  const size_t experts = model.experts().experts_per_layer();
  return experts == 0
             ? 0
             : static_cast<double>(model.routes_per_token()) / static_cast<double>(experts);
}

double gpu_wait_seconds(const Model& model, double miss_rate) {
  const size_t layers = minus(model.experts().main_layers(), model.main_stage().first_routed_layer);
  const double any_miss = 1 - std::pow(1 - miss_rate, model.routes_per_token());
  return static_cast<double>(layers) * (kGpuWaitSeconds + any_miss * kGpuMissWaitSeconds);
}

double flops_of(const std::vector<MatrixWork>& work) {
  double flops = 0;
  for (const MatrixWork& part : work) flops += part.flops;
  return flops;
}

}  // namespace

Traffic decode_traffic(const Setup& setup, const MissShares& misses, size_t context) {
  const Model& model = *setup.model;
  const double all = routed_share(model) * static_cast<double>(model.experts().stored_bytes());
  Traffic traffic{.ram = all, .disk = all * misses.ram};
  for (const Stage& stage : model.stages()) {
    const bool on_gpu = setup.vram && &stage == &model.main_stage();
    (on_gpu ? traffic.vram : traffic.ram) +=
        static_cast<double>(stage.weights.bytes() + stage.state.traffic(context));
    if (!on_gpu) continue;
    const double routed =
        routed_share(model) *
        static_cast<double>(model.experts().stored_bytes(stage.first_routed_layer));
    traffic.gpu_wait_seconds = gpu_wait_seconds(model, misses.vram);
    traffic.ram -= routed;
    traffic.either = routed * misses.vram;
    traffic.vram += routed - traffic.either;
  }
  return traffic;
}

Limit decode_estimate(const Traffic& traffic, const MachineRates& rates) {
  const DecodeCosts costs(traffic, rates);
  return costs.taking(costs.vram.seconds + costs.ram.seconds + costs.either.seconds +
                      costs.disk.seconds + traffic.gpu_wait_seconds);
}

Limit decode_limit(const Traffic& traffic, const MachineRates& rates) {
  const DecodeCosts costs(traffic, rates);
  return costs.taking(costs.vram.seconds +
                      std::max(costs.ram.seconds + costs.either.seconds, costs.disk.seconds));
}

Limit prefill_limit(const Setup& setup, const MachineRates& rates, size_t tokens, double uses,
                    const MissShares& misses) {
  const double on_cpu = flops_of(cpu_work(setup));
  const auto count = static_cast<double>(tokens);
  Cost arithmetic = cost(count * on_cpu, rates.cpu_flops, "arithmetic");
  arithmetic.seconds +=
      cost(count * (flops_of(all_work(setup)) - on_cpu), rates.gpu_flops, {}).seconds;
  const auto bytes_from = [&](size_t layer) {
    return uses * static_cast<double>(setup.model->experts().stored_bytes(layer));
  };
  const double copied = bytes_from(setup.model->main_stage().first_routed_layer) * misses.vram;
  const Cost slowest = largest({arithmetic, cost(copied, rates.link, "PCIe"),
                                cost(bytes_from(0) * misses.ram, rates.disk, "disk")});
  return {count / slowest.seconds, slowest.of};
}

}  // namespace spillway
