#include "device/cuda/stream.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "device/cuda/check.h"

namespace spillway::cuda {
namespace {

constexpr size_t kLooksPerQuery = 16384;

}  // namespace

Stream::Stream(int gpu, Use use) : gpu_(gpu), events_(kRememberedEvents) {
  use_gpu(gpu);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream);
  if (use == Use::kKernels) launcher_ = std::make_shared<Launcher>(gpu, stream);
  const unsigned flags = use == Use::kTimedCopies ? cudaEventDefault : cudaEventDisableTiming;
  for (auto& owner : events_) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
    owner.reset(event);
  }
}

cudaStream_t Stream::handle() const {
  if (launcher_) launcher_->flush();
  use_gpu(gpu_);
  return stream_.get();
}

void Stream::copy(const void* from, void* to, size_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, handle()), "cudaMemcpyAsync");
}

void Stream::zero(void* to, size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, handle()), "cudaMemsetAsync");
}

void Stream::call(void (*function)(void*), void* argument) const {
  check(cudaLaunchHostFunc(handle(), function, argument), "cudaLaunchHostFunc");
}

void Stream::count_wait() {
  if (!launcher_) return;
  const uint64_t launches = launcher_->launches();
  if (std::exchange(launches_at_last_wait_, launches) != launches) ++host_waits_;
}

void Stream::finish() {
  count_wait();
  check(cudaStreamSynchronize(handle()), "cudaStreamSynchronize");
  completed_ = newest_;
}

uint64_t Stream::record() {
  check(cudaEventRecord(events_[(newest_ + 1) % kRememberedEvents].get(), handle()),
        "cudaEventRecord");
  return ++newest_;
}

cudaEvent_t Stream::event_of(uint64_t event) const {
  require(event <= newest_, "an event is recorded before it is used");
  use_gpu(gpu_);
  return events_[std::max(event, oldest()) % kRememberedEvents].get();
}

bool Stream::is_complete(uint64_t event) {
  if (event <= completed_) return true;
  const cudaError_t status = cudaEventQuery(event_of(event));
  if (status == cudaErrorNotReady) return false;
  check(status, "cudaEventQuery");
  completed_ = std::max(event, oldest());
  return true;
}

void Stream::wait(uint64_t event) {
  if (launcher_) launcher_->flush();  // so that the GPU has them to go on with
  if (event <= completed_) return;
  count_wait();
  check(cudaEventSynchronize(event_of(event)), "cudaEventSynchronize");
  completed_ = std::max(event, oldest());
}

// Asking the driver takes longer than the news does, so it is asked only now and then. It tells of
// a kernel that has failed, and under Windows' driver model the question submits what is queued.
void Stream::wait_until(FunctionRef<bool()> condition) {
  cudaStream_t stream = handle();
  count_wait();
  for (size_t looks = 0; !condition(); ++looks) {
    if (looks % kLooksPerQuery != 0) continue;
    const cudaError_t status = cudaStreamQuery(stream);
    if (status == cudaErrorNotReady) continue;
    check(status, "cudaStreamQuery");
    if (!condition()) throw Error("CUDA: a kernel ended without its result; use --device cpu");
  }
}

void Stream::wait_for(const Stream& other, uint64_t event) const {
  if (&other == this || event <= other.completed_) return;
  check(cudaStreamWaitEvent(handle(), other.event_of(event)), "cudaStreamWaitEvent");
}

std::optional<double> Stream::seconds_between(uint64_t first, uint64_t second) const {
  if (std::min(first, second) < oldest()) return std::nullopt;
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, event_of(first), event_of(second)),
        "cudaEventElapsedTime");
  return milliseconds / 1000.0;
}

}  // namespace spillway::cuda
