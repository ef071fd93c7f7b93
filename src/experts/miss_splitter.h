#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "experts/modes.h"

namespace spillway {

// The seconds that one expert takes in each path, while the paths work together.
struct MissCosts {
  static constexpr size_t kManyRows = 16;

  double copy = 0;
  double cpu = 0;      // for so few rows that reading it from RAM is the limit
  double cpu_row = 0;  // for each of kManyRows, where arithmetic is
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

  // What else decides a layer's split.
  struct Conditions {
    size_t backlog = 0;  // earlier copies that have not ended
    bool cache_has_room = false;
    bool streaming = false;  // nothing is then copied for later tokens, or computed as a trial
    // If the CPU takes any: the rows of input that it must wait for, and the most that go back.
    size_t rows_to_retrieve = 0;
    size_t rows_to_return = 1;
  };

  // In multiples of MissCosts' `cpu` and `cpu_row`.
  struct CpuWork {
    double experts = 0;
    double rows = 0;

    void add_expert(size_t its_rows);
  };

  // An expert has as many bytes as `rows_per_expert` rows of input.
  MissSplitter(const MissCosts& times, MissMode mode, double rows_per_expert)
      : times_(times), mode_(mode), rows_per_expert_(rows_per_expert) {}

  double cpu_seconds(const CpuWork& work) const;
  // How many copies take as long as the CPU does for an expert with this many rows.
  double cpu_cost(size_t rows) const { return cpu_seconds(Miss{rows}) / times_.copy; }

  // Sets each one's path. Those in RAM are listed first, by how much they gain from the GPU.
  void split(std::span<Miss> misses, const Conditions& conditions);

  // What really happened corrects the times.
  void observe_copy(double seconds);
  void observe_cpu(const CpuWork& work, double seconds);
  void observe_disk(size_t experts, double seconds);

 private:
  // When each path will be free.
  struct Ends {
    double link = 0;
    double cpu = 0;
  };

  double cpu_seconds(const Miss& miss) const;
  double link_seconds(size_t rows) const;
  Ends split_in_ram(std::span<Miss> misses, const Conditions& conditions, double last_read) const;
  Ends split_on_disk(std::span<Miss> misses, Ends ends) const;
  void try_idle_cpu(std::span<Miss> misses, const Ends& ends);
  void keep_some(std::span<Miss> misses, Ends ends, bool cache_has_room);

  MissCosts times_;
  MissMode mode_;
  double rows_per_expert_;
  double copies_owed_ = 0;
  double cpu_idle_seconds_ = 0;
  bool cpu_on_trial_ = false;
};

}  // namespace spillway
