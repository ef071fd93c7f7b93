#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "experts/modes.h"

namespace spillway {

// The seconds that one expert takes in each path, while the paths work together.
struct MissCosts {
  double copy = 0;
  double cpu = 0;      // for so few rows that reading it from RAM is the limit
  double cpu_row = 0;  // for each of so many that arithmetic is
  double disk = 0;
};

// Decides, for experts of one size that are not in VRAM, which to copy there and which to compute
// on the CPU, so that a layer ends as soon as it can. It only counts: it has no clock and no I/O.
class MissSplitter {
 public:
  enum class Path : uint8_t {
    kCopy,
    kCpu,
    kCpuAndKeep,  // also copied, for later tokens; this one does not wait for that
  };

  struct Miss {
    size_t rows = 1;
    bool on_disk = false;
    Path path = Path::kCopy;
  };

  MissSplitter(const MissCosts& times, MissMode mode) : times_(times), mode_(mode) {}

  double cpu_seconds(size_t rows) const;

  // Sets each one's path. Those in RAM are listed first, by how much they gain from the GPU.
  // `backlog` counts earlier copies that have not ended.
  void split(std::span<Miss> misses, size_t backlog, bool cache_has_room);

  // What really happened corrects the times. `expected` is the sum of cpu_seconds().
  void observe_copy(double seconds);
  void observe_cpu(double expected, double seconds);
  void observe_disk(size_t experts, double seconds);

 private:
  // When each path will be free.
  struct Ends {
    double link = 0;
    double cpu = 0;
  };

  Ends split_in_ram(std::span<Miss> misses, double link_free, double last_read) const;
  Ends split_on_disk(std::span<Miss> misses, Ends ends) const;
  void try_idle_cpu(std::span<Miss> misses, const Ends& ends);
  void keep_some(std::span<Miss> misses, Ends ends, bool cache_has_room);

  MissCosts times_;
  MissMode mode_;
  double copies_owed_ = 0;
  double cpu_idle_seconds_ = 0;
  bool cpu_on_trial_ = false;
};

}  // namespace spillway
