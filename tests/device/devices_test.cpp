#include "device/conformance.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/targets.h"

#include <hwy/targets.h>

namespace spillway {
namespace {

std::vector<DeviceUnderTest> all_devices() {
  std::vector<DeviceUnderTest> devices;
  const auto add = [&](std::string name, int64_t target, bool reference) {
    const auto make = [=] {
      hwy::SetSupportedTargetsForTest(target);
      return std::make_unique<cpu::CpuDevice>(3, reference);
    };
    devices.push_back({std::move(name), make, !reference, true});
  };
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const int64_t target : targets) add(hwy::TargetName(target), target, false);
  add("Reference", targets.front(), true);
  return devices;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance, testing::ValuesIn(all_devices()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace spillway
