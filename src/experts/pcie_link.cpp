#include "experts/pcie_link.h"

#include <utility>

namespace spillway {

Accelerator::Event PcieLink::send(std::span<const std::byte> from, void* to,
                                  SlotTable::Lease source) {
  if (backlog() == copies_.size()) wait_for_oldest();
  Copy copy{std::move(source)};
  if (!timing_ && !std::exchange(timing_one_, true)) {
    copy.start = device_.record(Accelerator::StreamId::kTransfer);
  }
  device_.transfer(from, to);
  const Accelerator::Event end = copy.end = device_.record(Accelerator::StreamId::kTransfer);
  copies_[sent_++ % copies_.size()] = std::move(copy);
  bytes_sent_ += from.size();
  return end;
}

void PcieLink::poll() {
  while (backlog() > 0 && device_.is_complete(oldest().end)) retire_oldest();
}

bool PcieLink::wait_for_oldest() {
  if (backlog() == 0) return false;
  device_.wait(oldest().end);
  retire_oldest();
  return true;
}

void PcieLink::drain() {
  while (backlog() > 0) wait_for_oldest();
}

void PcieLink::retire_oldest() {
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
