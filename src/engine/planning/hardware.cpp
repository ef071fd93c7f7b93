#include "engine/planning/hardware.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/byte_size.h"
#include "base/machine.h"
#include "device/agreement.h"
#include "device/cpu/cpu_device.h"
#include "engine/planning/machine_profile.h"
#include "engine/planning/probes.h"
#include "engine/planning/thread_count.h"

namespace spillway {
namespace {

constexpr DeviceTraits kTypicalGpu{64 * kMiB, 1024, 2 * kMiB};

size_t count_threads(const EngineOptions& options) {
  if (options.threads) return *options.threads;
  // A timing within less would measure the processor's caches, and not RAM.
  const uint64_t room = std::min(options.ram.value_or(UINT64_MAX), available_memory());
  if (room < 4 * kProbeBytes) return usable_cores();
  return choose_threads(thread_counts(),
                        [](size_t threads) { return time_threads(threads, kProbeBytes); });
}

GpuInfo describe(const Accelerator& gpu) {
  const uint64_t total = gpu.facts().total_memory;
  const uint64_t reserve = std::min(total / 16, kGiB);
  const uint64_t within_reach = gpu.free_memory() + gpu.overhead_bytes();
  return {gpu.facts().name, gpu.traits(), total, reserve, minus(within_reach, reserve)};
}

// Nothing if the GPU computes what the CPU does.
std::optional<std::string> find_fault(Accelerator& gpu, Device& cpu) {
  const MachineProfile profile(gpu);
  if (profile.kernels_agree()) return std::nullopt;
  try {
    if (const auto operation = find_disagreement(gpu, cpu)) {
      return fmt::format("{} disagrees with the CPU on {}", gpu.facts().name, *operation);
    }
  } catch (const Error& error) {
    return fmt::format("{} failed its check: {}", gpu.facts().name, error.what());
  }
  profile.save_kernels_agree();
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Accelerator> open_gpu(const EngineOptions& options, std::string* why_not) {
  if (options.device == DeviceChoice::kCpu || !options.open_gpu) return nullptr;
  try {
    return options.open_gpu(options.reference);
  } catch (const Error& error) {
    if (options.device == DeviceChoice::kGpu) throw Error("--device cuda: {}", error.what());
    if (why_not) *why_not = error.what();
    return nullptr;
  }
}

Hardware::Hardware(const EngineOptions& options)
    : threads(count_threads(options)),
      cpu(std::make_unique<cpu::CpuDevice>(threads, options.reference)) {
  gpu = open_gpu(options, &why_no_gpu);
  if (!gpu) return;
  if (options.device == DeviceChoice::kAuto) {
    if (auto fault = find_fault(*gpu, *cpu)) {
      spdlog::warn("{}, so the CPU is used; please report this", *fault);
      do_without_gpu(std::move(*fault));
      return;
    }
  }
  gpu_info = describe(*gpu);
}

void Hardware::imagine_gpu(uint64_t usable_bytes) {
  do_without_gpu({});
  gpu_info = {"an imagined GPU", kTypicalGpu, usable_bytes, 0, usable_bytes};
}

void Hardware::do_without_gpu(std::string reason) {
  gpu.reset();
  gpu_info.reset();
  why_no_gpu = std::move(reason);
}

}  // namespace spillway
