#pragma once

#include <vector_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

// Runs a kernel, one block at a time, with a fiber for each thread. A warp runs alone from one
// barrier to the next, and a lane from one meeting of its warp to the next, in a seeded order.
namespace spillway::standin {

class Ranges;

inline constexpr unsigned kLanes = 32;
inline constexpr size_t kMostSharedBytes = size_t{99} * 1024;

struct Launch {
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes;
  std::function<void()> kernel;
  bool starts_early = false;  // on a GPU. Here it is only checked that every thread waits
};

// One at a time. `global` is the memory that the kernel may use.
void run_grid(const Launch& launch, const Ranges& global, uint32_t seed);

// The rest is for the thread that is running.
struct Place {
  uint3 thread;
  uint3 block;
  dim3 threads;
  dim3 blocks;
  unsigned lane;
  uint8_t* shared;
};
// threadIdx and its kin. It is initialised while compiling.
// NOLINTNEXTLINE(*-avoid-non-const-global-variables, bugprone-throwing-static-initialization)
inline constinit Place place{};

void follow_earlier_kernels();
void meet_block(int line);

// Once all the lanes of `mask` have come, `resolve` gets their operands, with null for the others.
using Operands = std::array<void*, kLanes>;
void meet_warp(unsigned mask, void* operands, void (*resolve)(const Operands&));

void check_global(const void* data, size_t bytes);
void check_shared(const void* data, size_t bytes);

// 16 bytes, or zeros if `from` is null. They are poison until their group has been waited for.
void start_copy(void* to, const void* from);
void commit_copies();
void land_copies(size_t pending_groups);

}  // namespace spillway::standin
