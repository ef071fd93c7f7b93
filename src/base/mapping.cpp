#include "base/mapping.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/machine.h"

namespace spillway {

Mapping::Mapping(size_t bytes)
    : size_(round_up(std::max<size_t>(bytes, 1), kPage)),
      reserved_bytes_(size_ < kHugePage ? size_ : size_ + kHugePage),
      reserved_(mmap(nullptr, reserved_bytes_, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      data_(static_cast<uint8_t*>(reserved_)) {
  if (reserved_ == MAP_FAILED) {
    throw Error("cannot allocate {} ({}); lower --ram", format_bytes(bytes), describe_errno(errno));
  }
  if (size_ < kHugePage) return;

  void* start = reserved_;
  size_t room = reserved_bytes_;
  data_ = static_cast<uint8_t*>(std::align(kHugePage, size_, start, room));
  // Both are hints: a kernel that refuses one only runs slower.
  madvise(data_, size_, MADV_HUGEPAGE);
  static const uint64_t nodes = local_nodes();
  syscall(SYS_mbind, data_, size_, MPOL_INTERLEAVE, &nodes, 8 * sizeof nodes + 1, 0);
}

Mapping::~Mapping() { munmap(reserved_, reserved_bytes_); }

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the memory that it owns.
void Mapping::release_from(size_t offset) {
  const size_t start = round_up(offset, kHugePage);
  if (start < size_) madvise(data_ + start, size_ - start, MADV_DONTNEED);
}

}  // namespace spillway
