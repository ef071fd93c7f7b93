#include "engine/planning/thread_count.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "device/cpu/cpu_device.h"
#include "engine/planning/machine_profile.h"
#include "engine/planning/probes.h"

namespace spillway {
namespace {

constexpr size_t kRounds = 2;
// A smaller gain may be noise.
constexpr double kClearGain = 1.08;
// The commonest encoding, at about the size of one of a layer's products.
constexpr MatrixFormat kTypicalMatrix{Encoding::kQ4K, 2048, 4096};

}  // namespace

double time_threads(size_t threads, uint64_t room) {
  cpu::CpuDevice device(threads, false);
  MatrixProbe probe(device, kTypicalMatrix, room);
  return std::sqrt(rate_of([&] { return probe.run_one_row(); }) *
                   rate_of([&] { return probe.run_many_rows(); }));
}

size_t choose_threads(std::span<const size_t> counts, FunctionRef<double(size_t)> speed_of) {
  if (counts.size() == 1) return counts.front();
  const MachineProfile profile(fmt::format("threads of {}", counts));
  const auto kept = std::ranges::find(counts, profile.threads());
  if (kept != counts.end()) return *kept;

  // The best of several turns, since whatever else runs only slows one down.
  std::vector<double> speeds(counts.size());
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < counts.size(); ++i) speeds[i] = std::max(speeds[i], speed_of(counts[i]));
  }
  speeds.front() *= kClearGain;
  const size_t fastest = counts[std::ranges::max_element(speeds) - speeds.begin()];
  profile.save_threads(fastest);
  return fastest;
}

}  // namespace spillway
