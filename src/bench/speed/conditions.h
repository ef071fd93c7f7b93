#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "engine/planning/setup.h"

namespace spillway {

// What a reader needs to judge a measurement, or to repeat it.
struct Conditions {
  static Conditions of(const Setup& setup);

  std::string devices;
  std::string processor;
  std::string instruction_set;
  size_t threads = 0;
  uint64_t installed_ram = 0;
  uint64_t ram_budget = 0;
  std::optional<uint64_t> vram_budget;
  std::string reads;
  size_t draft_tokens = 0;
};

// In cores, on average.
struct OtherLoad {
  double programs = 0;  // and the kernel's own threads
  double stolen = 0;    // by the host of a virtual machine
};

// Watches what is busy besides this process and its children.
class LoadMeter {
 public:
  OtherLoad so_far() const;

 private:
  // In seconds of one core, since some fixed moment.
  static OtherLoad totals();

  Stopwatch watching_;
  OtherLoad first_ = totals();
};

}  // namespace spillway
