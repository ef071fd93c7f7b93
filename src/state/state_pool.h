#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "device/device.h"
#include "state/state_layout.h"

namespace spillway {

// Hands out and counts the memory of all sequences, which it must outlive.
class StatePool {
 public:
  // Called with the new total before the pool grows. It frees that much elsewhere, or throws.
  using MakeRoom = std::function<void(uint64_t bytes)>;

  StatePool(Device& device, const StateLayout& layout, MakeRoom make_room);
  StatePool(const StatePool&) = delete;
  StatePool& operator=(const StatePool&) = delete;
  ~StatePool() = default;

  Device& device() const { return device_; }
  const StateLayout& layout() const { return layout_; }
  uint64_t bytes() const { return bytes_; }

  std::shared_ptr<Buffer> allocate(size_t bytes);

 private:
  Device& device_;
  StateLayout layout_;
  MakeRoom make_room_;
  uint64_t bytes_ = 0;
};

}  // namespace spillway
