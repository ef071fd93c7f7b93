#pragma once

#include <cstdint>
#include <optional>

namespace spillway {

// In bytes. A budget that is not set stays as it is.
struct Budgets {
  std::optional<uint64_t> ram;
  std::optional<uint64_t> vram;
};

struct MemoryUse {
  uint64_t budget = 0;
  uint64_t weights = 0;  // resident ones
  uint64_t experts = 0;  // cached
  uint64_t state = 0;    // of running requests and of the prefix cache
};

}  // namespace spillway
