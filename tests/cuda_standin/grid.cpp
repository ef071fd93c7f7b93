#include "cuda_standin/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "base/arithmetic.h"
#include "cuda_standin/fault.h"
#include "cuda_standin/memory.h"

namespace spillway::standin {
namespace {

// Boost's bare switch. Its `fiber` also swaps the state of exceptions, which kernels do not have.
namespace context = boost::context::detail;

constexpr size_t kStackBytes = size_t{256} * 1024;
constexpr size_t kMostThreads = 1024;
constexpr size_t kVectorBytes = 16;

struct Copy {
  void* to;
  const void* from;
  size_t group;
};

struct Thread {
  context::fcontext_t fiber = nullptr;
  uint3 index{};
  std::vector<Copy> copies;
  size_t groups = 0;
  bool is_early = false;
  // The meeting that it is waiting at.
  unsigned mask = 0;
  void* operands = nullptr;
  void (*resolve)(const Operands&) = nullptr;
};

// Fibers are kept from one grid to the next, and never unwound.
struct SchedulerInterface {
  std::array<Thread, kMostThreads> threads;
  context::fcontext_t host = nullptr;
  uint8_t* shared_end = nullptr;
  const Launch* launch = nullptr;
  const Ranges* global = nullptr;

  size_t at_barrier = 0;
  int barrier_line = 0;

  // The warp that is running. Sets of lanes are masks.
  Thread* warp = nullptr;
  unsigned lanes = 0;
  unsigned ready = 0;
  unsigned meeting = 0;
  unsigned turn = 0;  // decides the order of its lanes

  Thread& current() const { return warp[place.lane]; }
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): intrinsics take no context
constinit SchedulerInterface* scheduler = nullptr;

[[noreturn]] void kernel_fault(std::string_view what) {
  fault(fmt::format("{}, in block ({}, {}, {}) near thread {}", what, place.block.x, place.block.y,
                    place.block.z, place.thread.x));
}

void save_caller(context::transfer_t caller) {
  *static_cast<context::fcontext_t*>(caller.data) = caller.fctx;
}

// Goes on with a ready lane of the same warp, or with the host if there is none.
void switch_from(context::fcontext_t& self) {
  context::fcontext_t next = scheduler->host;
  if (scheduler->ready != 0) {
    const unsigned turned = std::rotr(scheduler->ready, static_cast<int>(scheduler->turn % kLanes));
    const bool upwards = (scheduler->turn & kLanes) != 0;
    const unsigned first = upwards ? std::countr_zero(turned) : 31 - std::countl_zero(turned);
    place.lane = (first + scheduler->turn) % kLanes;
    scheduler->ready &= ~(1U << place.lane);
    place.thread = scheduler->current().index;
    next = scheduler->current().fiber;
  }
  save_caller(context::jump_fcontext(next, static_cast<void*>(&self)));
}

void run_thread(context::transfer_t caller) {
  save_caller(caller);
  for (Thread& self = scheduler->current();; switch_from(self.fiber)) {
    self.copies.clear();
    self.is_early = scheduler->launch->starts_early;
    scheduler->launch->kernel();
    if (self.is_early) kernel_fault("a thread does not wait for earlier kernels");
  }
}

uint3 index_in(dim3 shape, size_t flat) {
  return make_uint3(flat % shape.x, flat / shape.x % shape.y, flat / shape.x / shape.y);
}

size_t volume(dim3 shape) { return size_t{shape.x} * shape.y * shape.z; }

std::vector<size_t> count_to(size_t count) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void prepare_threads(dim3 shape) {
  for (size_t i = 0; i < volume(shape); ++i) {
    Thread& thread = scheduler->threads[i];
    thread.index = index_in(shape, i);
    if (thread.fiber) continue;
    const auto stack = boost::context::protected_fixedsize_stack(kStackBytes).allocate();
    const size_t stagger = i % kLanes * 128;  // or every stack's top shares one set of the cache
    thread.fiber = context::make_fcontext(static_cast<char*>(stack.sp) - stagger,
                                          kStackBytes - stagger, run_thread);
  }
}

void run_block(std::vector<size_t>& warps, std::minstd_rand& random) {
  const size_t threads = volume(place.threads);
  std::memset(place.shared, kPoison, scheduler->shared_end - place.shared);
  do {
    scheduler->at_barrier = 0;
    std::ranges::shuffle(warps, random);
    for (const size_t warp : warps) {
      scheduler->warp = &scheduler->threads[warp * kLanes];
      scheduler->lanes = ~0U >> (kLanes - std::min<size_t>(kLanes, threads - warp * kLanes));
      scheduler->ready = scheduler->lanes;
      scheduler->turn = random();
      switch_from(scheduler->host);
      if (scheduler->meeting != 0)
        kernel_fault("not all the lanes of a mask reach their instruction");
    }
  } while (scheduler->at_barrier == threads);
  if (scheduler->at_barrier != 0) {
    kernel_fault(
        fmt::format("not all threads reach the barrier of line {}", scheduler->barrier_line));
  }
}

}  // namespace

void run_grid(const Launch& launch, const Ranges& global, uint32_t seed) {
  if (!scheduler) {
    scheduler = new SchedulerInterface;
    scheduler->shared_end = map_device_memory(kMostSharedBytes) + kMostSharedBytes;
  }
  scheduler->launch = &launch;
  scheduler->global = &global;
  place.threads = launch.threads;
  place.blocks = launch.blocks;
  place.shared = scheduler->shared_end - round_up(launch.shared_bytes, kVectorBytes);
  prepare_threads(launch.threads);

  std::minstd_rand random(seed);
  std::vector<size_t> warps = count_to(ceil_div(volume(launch.threads), kLanes));
  std::vector<size_t> blocks = count_to(volume(launch.blocks));
  std::ranges::shuffle(blocks, random);
  for (const size_t block : blocks) {
    place.block = index_in(launch.blocks, block);
    run_block(warps, random);
  }
}

void follow_earlier_kernels() { scheduler->current().is_early = false; }

void meet_block(int line) {
  if (scheduler->at_barrier++ > 0 && line != scheduler->barrier_line) {
    kernel_fault(fmt::format("threads wait at the barriers of both line {} and line {}",
                             scheduler->barrier_line, line));
  }
  scheduler->barrier_line = line;
  switch_from(scheduler->current().fiber);
}

void meet_warp(unsigned mask, void* operands, void (*resolve)(const Operands&)) {
  const unsigned own = 1U << place.lane;
  if ((mask & own) == 0) kernel_fault("a lane is missing from its own mask");
  mask &= scheduler->lanes;
  Thread& self = scheduler->current();
  self.mask = mask;
  self.operands = operands;
  self.resolve = resolve;
  scheduler->meeting |= own;
  if ((scheduler->meeting & mask) != mask) {
    switch_from(self.fiber);
    return;
  }
  Operands all{};
  for (unsigned left = mask; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    const Thread& other = scheduler->warp[lane];
    if (other.mask != mask || other.resolve != resolve) {
      kernel_fault("the lanes of a mask wait at different instructions");
    }
    all[lane] = other.operands;
  }
  resolve(all);
  scheduler->meeting &= ~mask;
  scheduler->ready |= mask & ~own;
}

void check_global(const void* data, size_t bytes) {
  if (!scheduler->global->holds(data, bytes)) kernel_fault("a load from outside every allocation");
}

void check_shared(const void* data, size_t bytes) {
  const auto* start = static_cast<const uint8_t*>(data);
  if (start < place.shared || start + bytes > place.shared + scheduler->launch->shared_bytes) {
    kernel_fault("an address outside the block's shared memory");
  }
  if (reinterpret_cast<uintptr_t>(data) % bytes != 0) kernel_fault("a misaligned shared address");
}

void start_copy(void* to, const void* from) {
  check_shared(to, kVectorBytes);
  if (from) check_global(from, kVectorBytes);
  if (reinterpret_cast<uintptr_t>(from) % kVectorBytes != 0) kernel_fault("a misaligned copy");
  std::memset(to, kPoison, kVectorBytes);
  scheduler->current().copies.push_back({to, from, scheduler->current().groups});
}

void commit_copies() { ++scheduler->current().groups; }

void land_copies(size_t pending_groups) {
  Thread& self = scheduler->current();
  auto copy = self.copies.begin();
  for (; copy != self.copies.end() && copy->group + pending_groups < self.groups; ++copy) {
    constexpr std::array<uint8_t, kVectorBytes> kZeros{};
    std::memcpy(copy->to, copy->from ? copy->from : kZeros.data(), kVectorBytes);
  }
  self.copies.erase(self.copies.begin(), copy);
}

}  // namespace spillway::standin
