#include "state/state_pool.h"

#include <utility>

namespace spillway {

StatePool::StatePool(Device& device, const StateLayout& layout, MakeRoom make_room)
    : device_(device), layout_(layout), make_room_(std::move(make_room)) {}

std::shared_ptr<Buffer> StatePool::allocate(size_t bytes) {
  make_room_(bytes_ + bytes);
  std::unique_ptr<Buffer> buffer = device_.allocate(bytes);
  bytes_ += bytes;
  return {buffer.release(), [this, bytes](const Buffer* owned) {
            delete owned;
            bytes_ -= bytes;
          }};
}

}  // namespace spillway
