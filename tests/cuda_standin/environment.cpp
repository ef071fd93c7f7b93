#include "cuda_standin/environment.h"

#include <cstdlib>
#include <sstream>
#include <string>

#include "cuda_standin/fault.h"

namespace spillway::standin {

Settings settings_from_environment() {
  Settings settings;
  const char* text = std::getenv("CUDA_STANDIN");  // NOLINT(concurrency-mt-unsafe): never set here
  std::istringstream items(text ? text : "");
  std::string key;
  std::string value;
  while (std::getline(items, key, '=')) {
    if (!std::getline(items, value, ',')) fault("CUDA_STANDIN gives no value for " + key);
    const auto set = [&]<typename T>(const char* name, T& setting) {
      if (key == name) setting = static_cast<T>(parse_bytes(value));
      return key == name;
    };
    const bool known =
        set("memory", settings.memory) || set("taken_by_others", settings.taken_by_others) ||
        set("overstated", settings.overstated) || set("spills", settings.spills) ||
        set("has_nvml", settings.has_nvml) || set("pin_limit", settings.pin_limit) ||
        set("seed", settings.seed) || set("link_rate", settings.link_rate) ||
        set("refuse_pinning", settings.refuse_pinning) ||
        set("failing_allocations", settings.failing_allocations) ||
        set("wrong_kernels", settings.wrong_kernels) || set("cards", settings.cards) ||
        set("driver_version", settings.driver_version) ||
        set("compute_capability", settings.compute_capability) ||
        set("multiprocessors", settings.multiprocessors);
    if (!known) fault("CUDA_STANDIN has no setting called " + key);
  }
  return settings;
}

}  // namespace spillway::standin
