#include <cstdlib>

#include "device/conformance.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/instruction_set.h"

namespace spillway {
namespace {

std::vector<DeviceUnderTest> all_devices() {
  std::vector<DeviceUnderTest> devices;
  const auto add = [&](std::string name, std::string_view set, bool reference) {
    const auto make = [=] {
      // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has started.
      setenv("SPILLWAY_ISA", std::string(set).c_str(), 1);
      return std::make_unique<cpu::CpuDevice>(3, reference);
    };
    devices.push_back({std::move(name), make, !reference, true});
  };
  const std::vector<cpu::InstructionSet> sets = cpu::instruction_sets();
  for (const cpu::InstructionSet& set : sets) add(std::string(set.name), set.name, false);
  add("Reference", sets.front().name, true);
  return devices;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance, testing::ValuesIn(all_devices()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace spillway
