#include "experts/miss_splitter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace spillway {
namespace {

// Waking the threads and sending the sums back, which a layer pays once.
constexpr double kCpuSetupSeconds = 15e-6;
// Asking for an input that did not come with the routes, and learning that it has arrived.
constexpr double kRetrieveSeconds = 25e-6;
// The CPU may take this much longer over an expert than was expected. In a prompt PCIe would stand
// idle meanwhile, which can cost far more than the one copy that the expert saves.
constexpr double kCpuOverrun = 0.3;
// An idle CPU is given an expert now and then, or nobody would learn that it has become faster.
constexpr double kCpuTrialShare = 0.02;

// The factor by which one sample moves an estimate. A single stall moves it little.
double correction(double expected, double seconds) {
  constexpr double kWeight = 0.125;
  return std::lerp(1.0, std::clamp(seconds / expected, 0.0, 3.0), kWeight);
}

}  // namespace

// The time runs in a line from that of one row to that of kManyRows, and then grows with the rows.
void MissSplitter::CpuWork::add_expert(size_t its_rows) {
  constexpr auto kMany = static_cast<double>(MissCosts::kManyRows);
  const auto count = static_cast<double>(its_rows);
  const double along = std::min((count - 1) / (kMany - 1), 1.0);
  experts += 1 - along;
  rows += along * std::max(count, kMany);
}

double MissSplitter::cpu_seconds(const CpuWork& work) const {
  return work.experts * times_.cpu + work.rows * times_.cpu_row;
}

double MissSplitter::cpu_seconds(const Miss& miss) const {
  CpuWork work;
  work.add_expert(miss.rows);
  return cpu_seconds(work);
}

double MissSplitter::link_seconds(size_t rows) const {
  return static_cast<double>(rows) / rows_per_expert_ * times_.copy;
}

void MissSplitter::split(std::span<Miss> misses, const Conditions& conditions) {
  if (mode_ != MissMode::kAuto) {
    for (Miss& miss : misses) miss.path = mode_ == MissMode::kCopy ? Path::kCopy : Path::kCpu;
    return;
  }
  if (misses.empty()) return;
  const auto on_disk = misses.last(std::ranges::count(misses, true, &Miss::on_disk));
  const Ends in_ram = split_in_ram(misses.first(misses.size() - on_disk.size()), conditions,
                                   static_cast<double>(on_disk.size()) * times_.disk);
  const Ends ends = split_on_disk(on_disk, in_ram);
  if (conditions.streaming) return;
  try_idle_cpu(misses, ends);
  keep_some(misses, ends, conditions.cache_has_room);
}

// The CPU takes the last few, and as few as end the layer soonest. So where the disk ends last
// anyway, as many are copied as it leaves time for.
MissSplitter::Ends MissSplitter::split_in_ram(std::span<Miss> misses, const Conditions& conditions,
                                              double last_read) const {
  Ends ends{static_cast<double>(conditions.backlog + misses.size()) * times_.copy,
            kCpuSetupSeconds};
  if (conditions.rows_to_retrieve > 0) {
    ends.cpu += kRetrieveSeconds + link_seconds(conditions.rows_to_retrieve);
  }
  Ends best = ends;
  double soonest = std::max(ends.link, last_read);
  size_t copies = misses.size();
  size_t rows = 0;
  for (size_t i = misses.size(); i-- > 0 && ends.cpu < soonest;) {
    const double seconds = cpu_seconds(misses[i]);
    const double overrun = conditions.streaming ? kCpuOverrun * seconds : 0;
    ends = {ends.link - times_.copy, ends.cpu + seconds};
    rows += misses[i].rows;
    const double end = std::max({ends.link, ends.cpu + overrun, last_read}) +
                       link_seconds(std::min(rows, conditions.rows_to_return));
    if (end >= soonest) continue;
    best = ends;
    soonest = end;
    copies = i;
  }
  for (size_t i = 0; i < misses.size(); ++i) misses[i].path = i < copies ? Path::kCopy : Path::kCpu;
  return best;
}

// As each arrives it takes the path that ends it sooner, or PCIe if that holds nothing up.
MissSplitter::Ends MissSplitter::split_on_disk(std::span<Miss> misses, Ends ends) const {
  const double last_read = static_cast<double>(misses.size()) * times_.disk;
  double arrival = 0;
  for (Miss& miss : misses) {
    arrival += times_.disk;
    const double copied = std::max(ends.link, arrival) + times_.copy;
    const double computed = std::max(ends.cpu, arrival) + cpu_seconds(miss);
    const bool copy = copied <= std::max(computed, last_read);
    miss.path = copy ? Path::kCopy : Path::kCpu;
    ends = {copy ? copied : ends.link, copy ? ends.cpu : computed};
  }
  return ends;
}

void MissSplitter::try_idle_cpu(std::span<Miss> misses, const Ends& ends) {
  const bool idle = std::ranges::count(misses, Path::kCpu, &Miss::path) == 0;
  cpu_idle_seconds_ = idle ? cpu_idle_seconds_ + ends.link : 0;
  if (kCpuTrialShare * cpu_idle_seconds_ < cpu_seconds(misses.back())) return;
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

void MissSplitter::observe_cpu(const CpuWork& work, double seconds) {
  const double expected = cpu_seconds(work);
  // Trials are too rare to average, so good news from one is taken whole.
  const bool good_news = std::exchange(cpu_on_trial_, false) && seconds < expected;
  const double factor = good_news ? seconds / expected : correction(expected, seconds);
  // Each time is corrected as far as it was used, so that prompts and decode do not mislead each
  // other.
  const double row_share = work.rows * times_.cpu_row / expected;
  times_.cpu *= std::lerp(factor, 1.0, row_share);
  times_.cpu_row *= std::lerp(1.0, factor, row_share);
}

void MissSplitter::observe_disk(size_t experts, double seconds) {
  times_.disk *= correction(static_cast<double>(experts) * times_.disk, seconds);
}

}  // namespace spillway
