#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace spillway::standin {

// NaN in every floating-point format, and far out of range as an index.
inline constexpr uint8_t kPoison = 0xFF;

// Ranges of addresses that do not overlap.
class Ranges {
 public:
  void add(const void* start, size_t bytes) { sizes_[address(start)] = bytes; }
  // Gives its size, or 0 if no range starts there.
  size_t remove(const void* start);
  bool holds(const void* start, size_t bytes) const;
  bool touches(const void* start, size_t bytes) const;

 private:
  static uintptr_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

  std::map<uintptr_t, size_t> sizes_;
};

// Poisoned memory between two pages that fault, as near the second as CUDA's alignment allows.
// Where the processor has protection keys, it also faults outside a DeviceAccess.
uint8_t* map_device_memory(size_t bytes);
void unmap_device_memory(void* data, size_t bytes);
bool device_memory_is_protected();

// While one lives, its thread plays the device.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();

 private:
  int rights_before_ = 0;
};

}  // namespace spillway::standin
