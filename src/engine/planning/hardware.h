#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "device/accelerator.h"
#include "engine/options.h"

namespace spillway {

// What a plan needs to know of a GPU, which may be an imagined one.
struct GpuInfo {
  std::string name;
  DeviceTraits traits;
  uint64_t total = 0;    // bytes
  uint64_t reserve = 0;  // left for the display and for other programs to grow into
  uint64_t usable = 0;   // now
};

// Throws if the options insist on a GPU and there is none. Otherwise `why_not` says why.
std::unique_ptr<Accelerator> open_gpu(const EngineOptions& options, std::string* why_not = nullptr);

// The devices that a run may use.
struct Hardware {
  explicit Hardware(const EngineOptions& options);

  // The first leaves a GPU with no device, which is enough for a plan.
  void imagine_gpu(uint64_t usable_bytes);
  void do_without_gpu(std::string reason);

  size_t threads;
  std::unique_ptr<Device> cpu;
  std::unique_ptr<Accelerator> gpu;
  std::optional<GpuInfo> gpu_info;
  std::string why_no_gpu;
};

}  // namespace spillway
