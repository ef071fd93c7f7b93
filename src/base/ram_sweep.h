#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/mapping.h"
#include "base/thread_pool.h"

namespace spillway {

// Plain loops that read round and round more RAM than any cache holds, to learn how fast it is.
class RamSweep {
 public:
  // It takes no more than `room` bytes.
  RamSweep(size_t threads, uint64_t room);

  // Reads for a millisecond or so, and returns how many bytes.
  uint64_t read_on();

 private:
  size_t pieces_;
  size_t next_ = 0;
  Mapping memory_;
  ThreadPool pool_;
  std::atomic<size_t> checksum_ = 0;  // keeps the loads
};

}  // namespace spillway
