#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "device/accelerator.h"
#include "experts/slot_table.h"

namespace spillway {

// Experts on their way from RAM to a GPU. Each holds its RAM slot until it has arrived.
class PcieLink {
 public:
  // How long one expert took.
  struct Timing {
    size_t size_class;
    double seconds;
  };

  explicit PcieLink(Accelerator& device) : device_(device) {}

  Accelerator::Event send(std::span<const std::byte> from, void* to, SlotTable::Lease source);

  // Releases the sources of the copies that have ended. The next two go by what it last saw.
  void poll();
  bool has_ended(Accelerator::Event copy) const { return copy.serial <= last_ended_.serial; }
  size_t backlog() const { return sent_ - ended_; }
  // Returns false if none is under way.
  bool wait_for_oldest();
  void drain();

  // One copy at a time is timed, and then none until its timing is taken.
  std::optional<Timing> take_timing() { return std::exchange(timing_, std::nullopt); }
  uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  struct Copy {
    SlotTable::Lease source;
    std::optional<Accelerator::Event> start;  // if it is timed
    Accelerator::Event end;
  };

  Copy& oldest() { return copies_[ended_ % copies_.size()]; }
  void retire_oldest();

  Accelerator& device_;
  std::array<Copy, 1024> copies_{};
  size_t sent_ = 0;
  size_t ended_ = 0;
  Accelerator::Event last_ended_;
  bool timing_one_ = false;
  std::optional<Timing> timing_;
  uint64_t bytes_sent_ = 0;
};

}  // namespace spillway
