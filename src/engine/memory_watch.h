#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>

#include "engine/shared_memory.h"

namespace spillway {

// Keeps an eye on what other programs take, from a thread of its own. It shrinks an idle engine's
// caches itself. A busy engine holds `lock`, and calls attend() as often as it can.
class MemoryWatch {
 public:
  MemoryWatch(std::deque<SharedMemory>& memories, std::recursive_mutex& lock);

  // Nearly free, unless there is a reason to look around.
  void attend();
  void look_around();

 private:
  void watch(const std::stop_token& stop);

  std::deque<SharedMemory>& memories_;
  std::recursive_mutex& lock_;
  std::atomic<bool> due_ = false;
  std::jthread thread_;
};

}  // namespace spillway
