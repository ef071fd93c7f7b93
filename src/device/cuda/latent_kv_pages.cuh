#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "device/cuda/host_list.cuh"
#include "device/cuda/instructions.cuh"
#include "device/sparse_attention.h"

namespace spillway::cuda {

// A Value is a float, or the bits of an F16.
__device__ inline float load_value(const float* from) { return *from; }
__device__ inline float load_value(const uint16_t* from) { return unpack_f16(*from).x; }
__device__ inline void store_value(float value, float* to) { *to = value; }
__device__ inline void store_value(float value, uint16_t* to) { *to = pack_f16(value, 0); }

// Whether a table of F16 can be loaded 16 bytes at a time.
inline bool has_aligned_entries(const LatentKvTable& table) {
  return table.width % 8 == 0 && std::ranges::all_of(table.state.pages, [&](const uint8_t* page) {
           return reinterpret_cast<uintptr_t>(page + table.state.offset) % sizeof(uint4) == 0;
         });
}

// Where a table's entries from `first` up to `end` lie, as a kernel's argument.
class LatentKvPages {
 public:
  LatentKvPages(CudaDevice& device, const LatentKvTable& table, size_t first, size_t end)
      : LatentKvPages(device, table, pages_between(table, first, end)) {}

  constexpr unsigned width() const { return width_; }

  template <typename Value>
  __device__ Value* at(unsigned index) const {
    uint8_t* page = pages_[(index / per_page_ - first_page_) % count_];
    return reinterpret_cast<Value*>(page + offset_) + size_t{index % per_page_} * width_;
  }

 private:
  using Pages = std::span<uint8_t* const>;

  // All of them, once the table has gone round.
  static Pages pages_between(const LatentKvTable& table, size_t first, size_t end) {
    const Pages all = table.state.pages;
    if (first == end) return all.first(0);
    require(!all.empty(), "a table of entries has pages");
    const size_t reached = ceil_div(end, table.per_page);
    return reached > all.size() ? all : all.first(reached).subspan(first / table.per_page);
  }

  LatentKvPages(CudaDevice& device, const LatentKvTable& table, Pages pages)
      : pages_(device, pages),
        offset_(table.state.offset),
        first_page_(pages.data() - table.state.pages.data()),
        count_(pages.size()),
        per_page_(table.per_page),
        width_(table.width) {}

  HostList<uint8_t*, 192> pages_;
  size_t offset_;
  unsigned first_page_;
  unsigned count_;
  unsigned per_page_;
  unsigned width_;
};

}  // namespace spillway::cuda
