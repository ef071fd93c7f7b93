#include "experts/miss_splitter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace spillway {
namespace {

// Fetching the input, waking the threads, sending the results back and only then queuing what
// follows, which a layer pays once.
constexpr double kCpuSetupSeconds = 40e-6;
// An idle CPU is given an expert now and then, or nobody would learn that it has become faster.
constexpr double kCpuTrialShare = 0.02;

// The factor by which one sample moves an estimate. A single stall moves it little.
double correction(double expected, double seconds) {
  constexpr double kWeight = 0.125;
  return std::lerp(1.0, std::clamp(seconds / expected, 0.0, 3.0), kWeight);
}

}  // namespace

double MissSplitter::cpu_seconds(size_t rows) const {
  return std::max(times_.cpu, static_cast<double>(rows) * times_.cpu_row);
}

void MissSplitter::split(std::span<Miss> misses, size_t backlog, bool cache_has_room) {
  if (mode_ != MissMode::kAuto) {
    for (Miss& miss : misses) miss.path = mode_ == MissMode::kCopy ? Path::kCopy : Path::kCpu;
    return;
  }
  if (misses.empty()) return;
  const auto on_disk = misses.last(std::ranges::count(misses, true, &Miss::on_disk));
  const Ends in_ram = split_in_ram(misses.first(misses.size() - on_disk.size()),
                                   static_cast<double>(backlog) * times_.copy,
                                   static_cast<double>(on_disk.size()) * times_.disk);
  const Ends ends = split_on_disk(on_disk, in_ram);
  try_idle_cpu(misses, ends);
  keep_some(misses, ends, cache_has_room);
}

// Copies the first few. Where the disk ends last anyway, that is as many as it leaves time for.
MissSplitter::Ends MissSplitter::split_in_ram(std::span<Miss> misses, double link_free,
                                              double last_read) const {
  Ends ends{link_free, kCpuSetupSeconds};
  for (Miss& miss : misses) {
    miss.path = Path::kCpu;
    ends.cpu += cpu_seconds(miss.rows);
  }
  for (Miss& miss : misses) {
    if (ends.link + times_.copy > std::max(ends.cpu, last_read)) break;
    miss.path = Path::kCopy;
    ends = {ends.link + times_.copy, ends.cpu - cpu_seconds(miss.rows)};
  }
  return ends;
}

// As each arrives it takes the path that ends it sooner, or PCIe if that holds nothing up.
MissSplitter::Ends MissSplitter::split_on_disk(std::span<Miss> misses, Ends ends) const {
  const double last_read = static_cast<double>(misses.size()) * times_.disk;
  double arrival = 0;
  for (Miss& miss : misses) {
    arrival += times_.disk;
    const double copied = std::max(ends.link, arrival) + times_.copy;
    const double computed = std::max(ends.cpu, arrival) + cpu_seconds(miss.rows);
    const bool copy = copied <= std::max(computed, last_read);
    miss.path = copy ? Path::kCopy : Path::kCpu;
    ends = {copy ? copied : ends.link, copy ? ends.cpu : computed};
  }
  return ends;
}

void MissSplitter::try_idle_cpu(std::span<Miss> misses, const Ends& ends) {
  const bool idle = std::ranges::count(misses, Path::kCpu, &Miss::path) == 0;
  cpu_idle_seconds_ = idle ? cpu_idle_seconds_ + ends.link : 0;
  if (kCpuTrialShare * cpu_idle_seconds_ < cpu_seconds(misses.back().rows)) return;
  misses.back().path = Path::kCpu;
  cpu_idle_seconds_ = 0;
  cpu_on_trial_ = true;
}

// PCIe's fair share of the misses is seldom a whole number, and on a slow bus less than one.
// The remainder is carried over and copied in the background, or the cache would never change.
void MissSplitter::keep_some(std::span<Miss> misses, Ends ends, bool cache_has_room) {
  const double share = times_.cpu / (times_.cpu + times_.copy);
  const auto copies = std::ranges::count(misses, Path::kCopy, &Miss::path);
  copies_owed_ += share * static_cast<double>(misses.size()) - static_cast<double>(copies);
  copies_owed_ = std::clamp(copies_owed_, 0.0, 2.0);
  for (Miss& miss : misses) {
    if (ends.link > ends.cpu || (copies_owed_ < 1 && !cache_has_room)) return;
    if (miss.path != Path::kCpu) continue;
    miss.path = Path::kCpuAndKeep;
    ends.link += times_.copy;
    copies_owed_ -= 1;
  }
}

void MissSplitter::observe_copy(double seconds) { times_.copy *= correction(times_.copy, seconds); }

void MissSplitter::observe_cpu(double expected, double seconds) {
  // Trials are too rare to average, so good news from one is taken whole.
  const bool good_news = std::exchange(cpu_on_trial_, false) && seconds < expected;
  const double factor = good_news ? seconds / expected : correction(expected, seconds);
  times_.cpu *= factor;
  times_.cpu_row *= factor;
}

void MissSplitter::observe_disk(size_t experts, double seconds) {
  times_.disk *= correction(static_cast<double>(experts) * times_.disk, seconds);
}

}  // namespace spillway
