#include "experts/link.h"

#include <utility>

namespace spillway {

Accelerator::Mark Link::send(std::span<const std::byte> from, void* to, SlotTable::Lease source) {
  if (backlog() == copies_.size()) wait_for_oldest();
  Copy copy{std::move(source)};
  if (!timing_ && !std::exchange(timing_one_, true)) {
    copy.start = device_.mark(Accelerator::Queue::kTransfer);
  }
  device_.transfer(from, to);
  const Accelerator::Mark end = copy.end = device_.mark(Accelerator::Queue::kTransfer);
  copies_[sent_++ % copies_.size()] = std::move(copy);
  bytes_sent_ += from.size();
  return end;
}

void Link::poll() {
  while (backlog() > 0 && device_.passed(oldest().end)) retire_oldest();
}

bool Link::wait_for_oldest() {
  if (backlog() == 0) return false;
  device_.wait(oldest().end);
  retire_oldest();
  return true;
}

void Link::drain() {
  while (backlog() > 0) wait_for_oldest();
}

void Link::retire_oldest() {
  const Copy copy = std::move(oldest());
  ++ended_;
  last_ended_ = copy.end;
  if (!copy.start) return;
  timing_one_ = false;
  if (const auto seconds = device_.seconds_between(*copy.start, copy.end)) {
    timing_ = {copy.source->size_class, *seconds};
  }
}

}  // namespace spillway
