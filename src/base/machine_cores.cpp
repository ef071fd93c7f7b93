#include <fmt/format.h>

#include <algorithm>
#include <map>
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

// Shares of another core's speed. Efficiency cores reach 0.6 to 0.8 of the fastest, and are worth
// having. Favoured cores lead the others of their kind by a few percent.
constexpr double kWorthUsing = 0.55;
constexpr double kSameKind = 0.9;
// So few cores neither fill the memory bus nor get in each other's way.
constexpr size_t kFewCores = 4;

struct Core {
  std::vector<size_t> cpus;
  // Both are 0 where the kernel does not say.
  double capacity = 0;
  double speed = 0;
};

// Reads a list like "0-3,8".
std::set<uint64_t> parse_list(const std::string& list) {
  std::set<uint64_t> numbers;
  std::istringstream ranges(list);
  for (std::string range; getline(ranges, range, ',');) {
    const uint64_t first = parse_count(range).value_or(0);
    const uint64_t last = parse_count(range.substr(range.find('-') + 1)).value_or(0);
    for (uint64_t number = first; number <= last; ++number) numbers.insert(number);
  }
  return numbers;
}

// The affinity mask, which cpusets narrow too, can include processors that are not plugged in.
std::set<uint64_t> allowed_cpus(const fs::path& root) {
  std::set<uint64_t> online = parse_list(read_word(root / "sys/devices/system/cpu/online"));
  for (const machine::Words& line : read_lines(root / "proc/self/status")) {
    if (line.size() != 2 || line[0] != "Cpus_allowed_list:") continue;
    std::set<uint64_t> allowed = parse_list(line[1]);
    std::erase_if(allowed, [&](uint64_t cpu) { return !online.empty() && !online.contains(cpu); });
    return allowed;
  }
  return online;
}

// The fastest first.
std::vector<Core> allowed_cores(const fs::path& root) {
  std::map<std::string, Core> by_siblings;
  for (const uint64_t cpu : allowed_cpus(root)) {
    const fs::path folder = root / fmt::format("sys/devices/system/cpu/cpu{}", cpu);
    const std::string siblings = read_word(folder / "topology/thread_siblings_list");
    Core& core = by_siblings[siblings.empty() ? std::to_string(cpu) : siblings];
    core.cpus.push_back(cpu);
    // Where the kernel does not rank the cores, each has the full capacity, and clocks tell.
    const uint64_t capacity = parse_count(read_word(folder / "cpu_capacity")).value_or(0);
    const uint64_t clock = parse_count(read_word(folder / "cpufreq/cpuinfo_max_freq")).value_or(0);
    core.capacity = static_cast<double>(capacity);
    core.speed = static_cast<double>(clock);
  }
  std::vector<Core> cores;
  cores.reserve(by_siblings.size());
  for (auto& [siblings, core] : by_siblings) cores.push_back(std::move(core));
  if (std::ranges::adjacent_find(cores, std::not_equal_to(), &Core::capacity) != cores.end()) {
    for (Core& core : cores) core.speed = core.capacity;
  }
  std::ranges::stable_sort(cores, std::greater(), &Core::speed);
  return cores;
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
  const std::vector<Core> all = allowed_cores(root);
  size_t cores = std::ranges::count_if(
      all, [&](const Core& core) { return core.speed >= kWorthUsing * all.front().speed; });
  if (all.empty()) cores = std::thread::hardware_concurrency();
  for (const fs::path& folder : machine::cgroup_folders(root, "cpu")) {
    cores = std::min(cores, cores_in_quota(folder));
  }
  return std::max<size_t>(cores, 1);
}

std::vector<size_t> thread_counts(const fs::path& root) {
  const size_t usable = usable_cores(root);
  if (usable <= kFewCores) return {usable};
  const std::vector<Core> all = allowed_cores(root);
  const size_t fastest = std::ranges::count_if(
      all, [&](const Core& core) { return core.speed >= kSameKind * all.front().speed; });
  if (fastest > 0 && fastest < usable) return {usable, fastest};
  return {usable, usable * 3 / 4, usable / 2};
}

std::vector<size_t> preferred_cpus(size_t threads, const fs::path& root) {
  const std::vector<Core> cores = allowed_cores(root);
  if (threads >= cores.size()) return {};
  const double slowest = kSameKind * cores[threads - 1].speed;
  if (cores.back().speed >= slowest) return {};
  std::vector<size_t> cpus;
  for (const Core& core : cores) {
    if (core.speed >= slowest) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  }
  return cpus;
}

uint64_t local_nodes(const fs::path& root) {
  const fs::path folder = root / "sys/devices/system/node";
  const std::set<uint64_t> allowed = allowed_cpus(root);
  uint64_t nodes = 0;
  for (const uint64_t node : parse_list(read_word(folder / "has_cpu"))) {
    const auto cpus = parse_list(read_word(folder / fmt::format("node{}/cpulist", node)));
    if (node < 64 && std::ranges::find_first_of(cpus, allowed) != cpus.end()) nodes |= 1ULL << node;
  }
  return nodes;
}

}  // namespace spillway
