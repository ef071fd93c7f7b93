#include "cuda_standin/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "cuda_standin/fault.h"

namespace spillway::standin {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kAlignment = 256;

// -1 if there are none, which pkey_mprotect takes as no key.
int protection_key() {
  static const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  return key;
}

}  // namespace

size_t Ranges::remove(const void* start) {
  const auto node = sizes_.extract(address(start));
  return node ? node.mapped() : 0;
}

bool Ranges::holds(const void* start, size_t bytes) const {
  auto range = sizes_.upper_bound(address(start));
  if (range == sizes_.begin()) return false;
  --range;
  return address(start) + bytes <= range->first + range->second;
}

bool Ranges::touches(const void* start, size_t bytes) const {
  auto range = sizes_.lower_bound(address(start) + bytes);
  if (range == sizes_.begin()) return false;
  --range;
  return address(start) < range->first + range->second;
}

uint8_t* map_device_memory(size_t bytes) {
  const size_t open = round_up(bytes, kPage);
  void* whole = mmap(nullptr, open + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED) fault("the host has no memory to play the device's");
  uint8_t* first = static_cast<uint8_t*>(whole) + kPage;
  if (pkey_mprotect(first, open, PROT_READ | PROT_WRITE, protection_key()) != 0) {
    fault("the host has no memory to play the device's");
  }
  madvise(first, open, MADV_HUGEPAGE);
  const DeviceAccess access;
  std::memset(first, kPoison, open);
  return first + open - round_up(bytes, kAlignment);
}

void unmap_device_memory(void* data, size_t bytes) {
  const size_t open = round_up(bytes, kPage);
  auto* start = static_cast<uint8_t*>(data);
  uint8_t* last = start + round_up(bytes, kAlignment);
  uint8_t* first = last - open;
  const DeviceAccess access;
  const auto written = [](uint8_t byte) { return byte != kPoison; };
  if (std::any_of(first, start, written) || std::any_of(start + bytes, last, written)) {
    fault("a kernel wrote outside an allocation");
  }
  munmap(first - kPage, open + 2 * kPage);
}

bool device_memory_is_protected() { return protection_key() >= 0; }

DeviceAccess::DeviceAccess() {
  if (!device_memory_is_protected()) return;
  rights_before_ = pkey_get(protection_key());
  pkey_set(protection_key(), 0);
}

DeviceAccess::~DeviceAccess() {
  if (device_memory_is_protected()) pkey_set(protection_key(), rights_before_);
}

}  // namespace spillway::standin
