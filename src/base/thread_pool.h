#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace spillway {

// Persistent workers for short parallel loops, driven by one thread, which works too.
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);
  // Its threads keep to `cpus`, unless that is empty.
  ThreadPool(size_t threads, std::vector<size_t> cpus);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  size_t threads() const { return shares_.size(); }

  // Calls `task`, which must not throw, once for each index below `count`. Each thread walks its
  // own run of indexes, so that it streams through memory, and then helps the slower ones.
  void run(size_t count, FunctionRef<void(size_t)> task);

 private:
  struct alignas(64) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  void serve(size_t self);
  void work(size_t self);
  void stop();

  std::vector<size_t> cpus_;
  std::vector<Share> shares_;
  const FunctionRef<void(size_t)>* task_ = nullptr;
  // A loop ends without waiting for workers that never joined it, such as one the kernel has put
  // aside: a worker counts itself in first, and only then checks that the loop is still open.
  alignas(64) std::atomic<uint32_t> loops_started_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<size_t> joined_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace spillway
