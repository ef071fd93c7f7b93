#include "device/cuda/stream.h"

#include <algorithm>

#include "base/error.h"
#include "device/cuda/check.h"

namespace spillway::cuda {

Stream::Stream(int card, Use use) : card_(card), events_(kRememberedMarks) {
  use_card(card);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream);
  if (use == Use::kKernels) launcher_ = std::make_shared<Launcher>(card, stream);
  const unsigned flags = use == Use::kTimedCopies ? cudaEventDefault : cudaEventDisableTiming;
  for (auto& owner : events_) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
    owner.reset(event);
  }
}

cudaStream_t Stream::handle() const {
  if (launcher_) launcher_->flush();
  use_card(card_);
  return stream_.get();
}

void Stream::copy(const void* from, void* to, size_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, handle()), "cudaMemcpyAsync");
}

void Stream::zero(void* to, size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, handle()), "cudaMemsetAsync");
}

void Stream::finish() {
  check(cudaStreamSynchronize(handle()), "cudaStreamSynchronize");
  passed_ = newest_;
}

uint64_t Stream::mark() {
  check(cudaEventRecord(events_[(newest_ + 1) % kRememberedMarks].get(), handle()),
        "cudaEventRecord");
  return ++newest_;
}

cudaEvent_t Stream::event_of(uint64_t mark) const {
  require(mark <= newest_, "a mark is made before it is used");
  use_card(card_);
  return events_[std::max(mark, oldest()) % kRememberedMarks].get();
}

bool Stream::passed(uint64_t mark) {
  if (mark <= passed_) return true;
  const cudaError_t status = cudaEventQuery(event_of(mark));
  if (status == cudaErrorNotReady) return false;
  check(status, "cudaEventQuery");
  passed_ = std::max(mark, oldest());
  return true;
}

void Stream::wait(uint64_t mark) {
  if (launcher_) launcher_->flush();  // so that the card has them to go on with
  if (mark <= passed_) return;
  check(cudaEventSynchronize(event_of(mark)), "cudaEventSynchronize");
  passed_ = std::max(mark, oldest());
}

void Stream::wait_for(const Stream& other, uint64_t mark) const {
  if (&other == this || mark <= other.passed_) return;
  check(cudaStreamWaitEvent(handle(), other.event_of(mark)), "cudaStreamWaitEvent");
}

std::optional<double> Stream::seconds_between(uint64_t first, uint64_t second) const {
  if (std::min(first, second) < oldest()) return std::nullopt;
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, event_of(first), event_of(second)),
        "cudaEventElapsedTime");
  return milliseconds / 1000.0;
}

}  // namespace spillway::cuda
