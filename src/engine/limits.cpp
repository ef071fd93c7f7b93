#include "engine/limits.h"

#include <algorithm>

namespace spillway {
namespace {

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

}  // namespace

Traffic decode_traffic(const Setup& setup, const MissRates& misses, size_t context) {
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
    traffic.ram -= routed;
    traffic.either = routed * misses.vram;
    traffic.vram += routed - traffic.either;
  }
  return traffic;
}

Limit decode_estimate(const Traffic& traffic, const MachineRates& rates) {
  const DecodeCosts costs(traffic, rates);
  return costs.taking(costs.vram.seconds + costs.ram.seconds + costs.either.seconds +
                      costs.disk.seconds);
}

Limit decode_limit(const Traffic& traffic, const MachineRates& rates) {
  const DecodeCosts costs(traffic, rates);
  return costs.taking(costs.vram.seconds +
                      std::max(costs.ram.seconds + costs.either.seconds, costs.disk.seconds));
}

std::optional<Limit> prefill_limit(const Setup& setup, const MachineRates& rates, size_t tokens,
                                   double uses, const MissRates& misses) {
  if (!setup.vram || setup.cpu_layers > 0) return std::nullopt;
  const Model& model = *setup.model;
  const ExpertCatalog& experts = model.experts();
  const Stage& stage = model.main_stage();
  // Only the last token needs the head.
  auto weights =
      static_cast<double>(stage.weights.values() - model.vocabulary() * stage.shape.hidden);
  if (experts.size() > 0) {
    const size_t all = experts.size() * 3 * experts[0].gate.format.rows * experts.hidden();
    weights += routed_share(model) * static_cast<double>(all);
  }
  const double bytes = uses * static_cast<double>(experts.stored_bytes());
  const Cost slowest =
      largest({cost(2 * weights * static_cast<double>(tokens), rates.gpu_flops, "arithmetic"),
               cost(bytes * misses.vram, rates.link, "PCIe"),
               cost(bytes * misses.ram, rates.disk, "disk")});
  return Limit{static_cast<double>(tokens) / slowest.seconds, slowest.of};
}

}  // namespace spillway
