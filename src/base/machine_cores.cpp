#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <thread>

#include "base/machine.h"
#include "base/machine_files.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;
using machine::parse_count;
using machine::read_lines;
using machine::read_word;

// Reads a list like "0-3,8".
std::set<uint64_t> parse_cpus(const std::string& list) {
  std::set<uint64_t> cpus;
  std::istringstream ranges(list);
  for (std::string range; getline(ranges, range, ',');) {
    const uint64_t first = parse_count(range).value_or(0);
    const uint64_t last = parse_count(range.substr(range.find('-') + 1)).value_or(0);
    for (uint64_t cpu = first; cpu <= last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

// The affinity mask, which cpusets narrow too, can include processors that are not plugged in.
std::set<uint64_t> allowed_cpus(const fs::path& root) {
  std::set<uint64_t> online = parse_cpus(read_word(root / "sys/devices/system/cpu/online"));
  for (const machine::Words& line : read_lines(root / "proc/self/status")) {
    if (line.size() != 2 || line[0] != "Cpus_allowed_list:") continue;
    std::set<uint64_t> allowed = parse_cpus(line[1]);
    std::erase_if(allowed, [&](uint64_t cpu) { return !online.empty() && !online.contains(cpu); });
    return allowed;
  }
  return online;
}

size_t physical_cores(const fs::path& root) {
  std::set<std::string> cores;
  for (const uint64_t cpu : allowed_cpus(root)) {
    const std::string siblings = read_word(
        root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return cores.empty() ? std::thread::hardware_concurrency() : cores.size();
}

// Rounded down: workers wait for each other, so one that is throttled stalls them all.
size_t cores_in_quota(const fs::path& folder) {
  machine::Words words{read_word(folder / "cpu.cfs_quota_us"),
                       read_word(folder / "cpu.cfs_period_us")};
  if (const auto v2 = read_lines(folder / "cpu.max"); !v2.empty() && v2[0].size() == 2) {
    words = v2[0];
  }
  const std::optional<uint64_t> quota = parse_count(words[0]);
  const uint64_t period = parse_count(words[1]).value_or(0);
  return quota && period != 0 ? *quota / period : SIZE_MAX;
}

}  // namespace

size_t usable_cores(const fs::path& root) {
  size_t cores = physical_cores(root);
  for (const fs::path& folder : machine::cgroup_folders(root, "cpu")) {
    cores = std::min(cores, cores_in_quota(folder));
  }
  return std::max<size_t>(cores, 1);
}

}  // namespace spillway
