// The part of NVML that Spillway uses. It knows only the card that can be used.

#include <fmt/format.h>

#include <map>
#include <string_view>

#include "cuda_standin/control.h"
#include "device/cuda/nvml.h"
#include "device/cuda/nvml_library.h"

namespace spillway::standin {
namespace {

constexpr int kSuccess = 0;
constexpr int kNotFound = 6;

int succeed() { return kSuccess; }

int get_handle(const char* uuid, void** card) {
  const auto own = fmt::format("GPU-{:02x}{}", settings().cards - 1,
                               settings().varied_uuid ? "0f1e2d-3c4b-5a69-7887-96a5b4c3d2e1"
                                                      : "000000-0000-0000-0000-000000000000");
  if (uuid != own) return kNotFound;
  *card = reinterpret_cast<void*>(succeed);  // any handle but null will do
  return kSuccess;
}

int get_memory(void* /*card*/, cuda::Nvml::Memory* memory) {
  const Settings now = settings();
  const uint64_t free = free_memory(now, counters());
  *memory = {now.memory, free, now.memory - free};
  return kSuccess;
}

}  // namespace
}  // namespace spillway::standin

void* spillway::cuda::find_in_nvml(const char* function) {
  const std::map<std::string_view, void*> functions{
      {"nvmlInit_v2", reinterpret_cast<void*>(standin::succeed)},
      {"nvmlShutdown", reinterpret_cast<void*>(standin::succeed)},
      {"nvmlDeviceGetHandleByUUID", reinterpret_cast<void*>(standin::get_handle)},
      {"nvmlDeviceGetMemoryInfo", reinterpret_cast<void*>(standin::get_memory)}};
  return standin::settings().has_nvml ? functions.at(function) : nullptr;
}
