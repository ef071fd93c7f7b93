#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "device/cuda/launcher.h"
#include "device/cuda/owned.h"

namespace spillway::cuda {

// A queue of work on a GPU, with numbered events. Only the newest events keep an event each, and
// the oldest of those stands for all before it. Mark 0 has always passed.
class Stream {
 public:
  static constexpr size_t kRememberedEvents = 2048;

  enum class Use : uint8_t { kKernels, kCopies, kTimedCopies };

  Stream(int gpu, Use use);

  // Null unless it is for kernels.
  const std::shared_ptr<Launcher>& launcher() const { return launcher_; }

  void copy(const void* from, void* to, size_t bytes, cudaMemcpyKind kind) const;
  void zero(void* to, size_t bytes) const;
  // Queues a call on a thread of the driver's. The function must not use CUDA.
  void call(void (*function)(void*), void* argument) const;
  // Holds up the host until the queue is empty.
  void finish();

  uint64_t record();
  bool is_complete(uint64_t event);
  void wait(uint64_t event);
  // Holds up the host until a kernel that is queued here has made the condition true.
  void wait_until(FunctionRef<bool()> condition);
  uint64_t host_waits() const { return host_waits_; }
  // Holds up what is queued here from now on.
  void wait_for(const Stream& other, uint64_t event) const;
  std::optional<double> seconds_between(uint64_t first, uint64_t second) const;

 private:
  // Also queues the kernels that are held back, and makes its GPU the calling thread's.
  cudaStream_t handle() const;
  uint64_t oldest() const {
    return newest_ < kRememberedEvents ? 1 : newest_ - kRememberedEvents + 1;
  }
  cudaEvent_t event_of(uint64_t event) const;
  void count_wait();

  int gpu_;
  Owned<cudaStream_t> stream_;
  std::shared_ptr<Launcher> launcher_;
  std::vector<Owned<cudaEvent_t>> events_;
  uint64_t newest_ = 0;
  uint64_t completed_ = 0;
  uint64_t host_waits_ = 0;
  uint64_t launches_at_last_wait_ = 0;
};

}  // namespace spillway::cuda
