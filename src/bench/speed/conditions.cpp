#include "bench/speed/conditions.h"

#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/machine_files.h"
#include "device/cpu/instruction_set.h"

namespace spillway {
namespace {

std::string processor_name() {
  for (const machine::Words& line : machine::read_lines("/proc/cpuinfo")) {
    if (line.size() > 3 && line[0] == "model" && line[1] == "name") {
      return fmt::to_string(fmt::join(line.begin() + 3, line.end(), " "));
    }
  }
  return "an unnamed processor";
}

double cpu_seconds(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

}  // namespace

Conditions Conditions::of(const Setup& setup) {
  const auto installed = machine::find_count(machine::read_lines("/proc/meminfo"), "MemTotal:");
  return {.devices = setup.describe_devices(),
          .processor = processor_name(),
          .instruction_set = std::string(cpu::instruction_set().name),
          .threads = setup.hardware.threads,
          .installed_ram = installed.value_or(0) * kKiB,
          .ram_budget = setup.plan.ram.budget,
          .vram_budget = setup.plan.vram ? std::optional(setup.plan.vram->budget) : std::nullopt,
          .reads = std::string(describe(setup.read_method)),
          .draft_tokens = setup.options.draft.value_or(0)};
}

OtherLoad LoadMeter::so_far() const {
  const OtherLoad now = totals();
  const double seconds = watching_.seconds();
  return {std::max(now.programs - first_.programs, 0.0) / seconds,
          (now.stolen - first_.stolen) / seconds};
}

OtherLoad LoadMeter::totals() {
  enum Column : uint8_t { kUser = 1, kNice = 2, kSystem = 3, kStolen = 8 };
  const auto stat = machine::read_lines("/proc/stat");
  const auto seconds = [&](Column column) {
    return static_cast<double>(machine::find_count(stat, "cpu", column).value_or(0)) /
           static_cast<double>(sysconf(_SC_CLK_TCK));
  };
  const double ours = cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);
  return {seconds(kUser) + seconds(kNice) + seconds(kSystem) - ours, seconds(kStolen)};
}

}  // namespace spillway
