#include "engine/memory_watch.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>

namespace spillway {
namespace {

constexpr auto kPeriod = std::chrono::milliseconds(50);
// Pressure cannot wait. Room to grow into can.
constexpr size_t kPeriodsPerLook = 20;

}  // namespace

MemoryWatch::MemoryWatch(std::deque<SharedMemory>& memories, std::recursive_mutex& lock)
    : memories_(memories),
      lock_(lock),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void MemoryWatch::attend() {
  if (due_) look_around();
}

void MemoryWatch::look_around() {
  due_ = false;
  for (SharedMemory& memory : memories_) memory.look_around();
}

void MemoryWatch::watch(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock sleeping(mutex);
  std::condition_variable_any stopped;
  const auto is_stopping = [&] { return stop.stop_requested(); };
  for (size_t period = 1; !stopped.wait_for(sleeping, stop, kPeriod, is_stopping); ++period) {
    if (period % kPeriodsPerLook == 0) due_ = true;
    try {
      if (std::ranges::none_of(memories_, &SharedMemory::under_pressure)) continue;
      due_ = true;
      if (const std::unique_lock idle(lock_, std::try_to_lock); idle) look_around();
    } catch (const std::exception&) {
      due_ = true;  // the engine's thread will meet the same failure, and can report it
    }
  }
}

}  // namespace spillway
