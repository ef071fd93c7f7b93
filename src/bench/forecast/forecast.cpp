#include "bench/forecast/forecast.h"

#include <algorithm>
#include <utility>

namespace spillway {
namespace {

// A mid-range GPU on 16 lanes of PCIe 4.0.
constexpr double kImaginedVramRate = 450e9;
constexpr double kImaginedLinkRate = 25e9;
constexpr double kImaginedFlops = 50e12;

// The share of the kernels' own rate that a prompt gets, as measured on Qwen3.6's shapes. The rest
// goes to attention, and to experts that have few tokens or must be read.
constexpr double kMatrixShare = 0.75;
constexpr size_t kTypicalPrompt = 2048;

Hardware hardware_for(const EngineOptions& options) {
  Hardware hardware(options);
  const uint64_t present = hardware.gpu_info ? hardware.gpu_info->total : 0;
  if (options.device == DeviceChoice::kAuto && options.vram && *options.vram > present) {
    hardware.imagine_gpu(*options.vram);
  }
  return hardware;
}

// What our kernels get of the machine.
MachineRates rates_for(const Setup& setup, const WhatIf& what_if) {
  MachineRates rates = measure_machine(setup);
  const KernelRates kernels = measure_kernels(setup);
  rates.cpu_flops = kMatrixShare * kernels.flops;
  if (kernels.bytes > 0) rates.ram = std::min(rates.ram, kernels.bytes);
  if (setup.vram && !setup.hardware.gpu) {
    rates.vram = kImaginedVramRate;
    rates.link = kImaginedLinkRate;
    rates.gpu_flops = kImaginedFlops;
  }
  const auto suppose = [](double& rate, std::optional<uint64_t> given) {
    if (given) rate = static_cast<double>(*given);
  };
  suppose(rates.ram, what_if.ram_rate);
  suppose(rates.disk, what_if.disk_rate);
  suppose(rates.vram, what_if.vram_rate);
  suppose(rates.link, what_if.link_rate);
  if (what_if.ram_rate || what_if.link_rate) rates.ram_beside_link = rates.link_beside_ram = 0;
  return rates;
}

uint64_t saved_by_packing(const Checkpoint& checkpoint, const ExpertCatalog& experts) {
  if (checkpoint.container() == Container::kGguf) return 0;
  const auto bytes = [](const MatrixFormat& format) { return MatrixParts::sizes_of(format).sum(); };
  uint64_t saved = 0;
  for (ExpertId id = 0; id < experts.size(); ++id) {
    for (const StoredMatrix* matrix : {&experts[id].gate, &experts[id].up, &experts[id].down}) {
      saved += bytes(matrix->format) - bytes(shrunk(matrix->format, Quantization::kInt4));
    }
  }
  return saved;
}

}  // namespace

Forecast make_forecast(const Checkpoint& checkpoint, const EngineOptions& options,
                       const WhatIf& what_if) {
  const Setup setup(checkpoint, options, hardware_for(options), what_if.disk_sample);
  const Model& model = *setup.model;
  const ExpertCatalog& experts = model.experts();
  Forecast plan{
      .family = model.family(),
      .devices = setup.describe_devices(),
      .imagined_gpu = setup.vram && !setup.hardware.gpu,
      .cpu_layers = setup.vram ? setup.cpu_layers : model.layers(),
      .threads = setup.hardware.threads,
      .reads = describe(setup.read_method),
      .memory = setup.plan,
      .model_context = model.context(),
      .saved_by_int4 = setup.ram.footprint.saved_by_int4,
      .experts = experts.size(),
      .expert_bytes = experts.stored_bytes(),
      .saved_by_packing = saved_by_packing(checkpoint, experts),
      .ram_share = setup.plan.ram.cached_share(),
      .rates = rates_for(setup, what_if),
  };
  for (const Stage& stage : model.stages()) {
    plan.state_bytes_per_token += stage.state.page_bytes() / kPageTokens;
  }

  MissShares misses;
  if (setup.plan.vram && experts.size() > 0) {
    misses.vram = 1 - setup.plan.vram->cached_share();
    const uint64_t its_own = experts.stored_bytes(model.main_stage().first_routed_layer);
    plan.vram_share =
        (1 - misses.vram) * static_cast<double>(its_own) / static_cast<double>(plan.expert_bytes);
  }
  // Where RAM is short, it keeps none of what VRAM does.
  misses.ram = std::max(1 - plan.ram_share - plan.vram_share, 0.0);
  plan.traffic = decode_traffic(setup, misses, 0);
  plan.decode = decode_estimate(plan.traffic, plan.rates);
  plan.prompt = std::min(kTypicalPrompt, setup.plan.prefill_chunk);
  plan.prefill = prefill_limit(setup, plan.rates, plan.prompt, 1, misses);
  if (setup.vram && setup.cpu_layers == 0) {
    plan.chunk_limit = prefill_limit(setup, plan.rates, setup.plan.prefill_chunk, 1, misses);
  }
  return plan;
}

}  // namespace spillway
