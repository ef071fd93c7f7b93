#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/stopwatch.h"

namespace spillway {
namespace {

// Longer than the gaps between a step's loops.
constexpr double kSpinSeconds = 200e-6;
// Longer than the gap between steps. A worker that sleeps may be woken on a core that is taken.
constexpr double kAwakeSeconds = 1e-3;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

template <typename Condition>
bool spin_until(const Condition& holds) {
  const Stopwatch spinning;
  while (spinning.seconds() < kAwakeSeconds) {
    for (int i = 0; i < 32; ++i) {
      if (holds()) return true;
      relax();
    }
    if (spinning.seconds() > kSpinSeconds) std::this_thread::yield();
  }
  return false;
}

// To a set and not to one processor each: the kernel spreads them over its cores, and can still
// move one out of another program's way. If it refuses, they only run slower.
void confine(pthread_t thread, const std::vector<size_t>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t set{};
  for (const size_t cpu : cpus) CPU_SET(cpu, &set);
  pthread_setaffinity_np(thread, sizeof set, &set);
}

// The caller is only moved, because the threads and programs that it starts would inherit a limit.
void move_to(const std::vector<size_t>& cpus) {
  if (cpus.empty() || std::ranges::count(cpus, static_cast<size_t>(sched_getcpu())) > 0) return;
  cpu_set_t before{};
  if (pthread_getaffinity_np(pthread_self(), sizeof before, &before) != 0) return;
  confine(pthread_self(), cpus);
  pthread_setaffinity_np(pthread_self(), sizeof before, &before);
}

}  // namespace

ThreadPool::ThreadPool(size_t threads)
    : ThreadPool(threads, preferred_cpus(std::max<size_t>(threads, 1))) {}

ThreadPool::ThreadPool(size_t threads, std::vector<size_t> cpus)
    : cpus_(std::move(cpus)), shares_(threads) {
  require(threads > 0, "a thread pool needs a thread");
  try {
    for (size_t self = 1; self < threads; ++self) workers_.emplace_back([=, this] { serve(self); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads ({}); lower --threads", threads, error.what());
  }
  for (std::thread& worker : workers_) confine(worker.native_handle(), cpus_);
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_started_;
  loops_started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(size_t count, FunctionRef<void(size_t)> task) {
  move_to(cpus_);
  if (count <= 1 || workers_.empty()) {
    for (size_t i = 0; i < count; ++i) task(i);
    return;
  }
  for (size_t i = 0; i < threads(); ++i) {
    shares_[i].next.store(count * i / threads(), std::memory_order_relaxed);
    shares_[i].end = count * (i + 1) / threads();
  }
  task_ = &task;
  open_ = true;
  ++loops_started_;
  loops_started_.notify_all();

  work(0);
  open_ = false;
  if (spin_until([&] { return joined_ == 0; })) return;
  while (joined_ != 0) std::this_thread::yield();
}

void ThreadPool::serve(size_t self) {
  uint32_t seen = 0;
  while (!stopping_) {
    if (!spin_until([&] { return loops_started_ != seen; })) loops_started_.wait(seen);
    seen = loops_started_;
    ++joined_;
    if (open_) work(self);
    --joined_;
  }
}

void ThreadPool::work(size_t self) {
  for (size_t turn = 0; turn < threads(); ++turn) {
    Share& share = shares_[(self + turn) % threads()];
    while (const size_t left = minus(share.end, share.next.load(std::memory_order_relaxed))) {
      // A claim waits for all the thread's writes, so it takes several tasks while many are left.
      const size_t count = std::max<size_t>(left / 4, 1);
      const size_t first = share.next.fetch_add(count, std::memory_order_relaxed);
      for (size_t i = first; i < std::min(first + count, share.end); ++i) (*task_)(i);
    }
  }
}

}  // namespace spillway
