#pragma once

#include <cstddef>
#include <cstdint>

#include "base/byte_size.h"

namespace spillway {

// Zeroed memory straight from the kernel, resident once touched. A large one lies on huge pages,
// interleaved over NUMA nodes.
class Mapping {
 public:
  static constexpr size_t kPage = 4 * kKiB;
  static constexpr size_t kHugePage = 2 * kMiB;

  explicit Mapping(size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }

  // Gives back every huge page that lies wholly past `offset`. They read as zeros afterwards.
  void release_from(size_t offset);

 private:
  size_t size_;
  size_t reserved_bytes_;
  void* reserved_;
  uint8_t* data_;
};

}  // namespace spillway
