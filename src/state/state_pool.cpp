#include "state/state_pool.h"

#include <algorithm>
#include <utility>

namespace spillway {

size_t StatePool::pages_per_block(const StateLayout& layout, size_t allocation_unit) {
  const size_t page = layout.page_bytes();
  if (page == 0) return 1;
  return pieces_to_fill(page, allocation_unit, 1, std::max<size_t>(allocation_unit / page, 16));
}

StatePool::StatePool(Device& device, StateLayout layout, StateBudget& budget)
    : device_(device), layout_(std::move(layout)), budget_(budget) {}

StatePool::Memory StatePool::allocate_recurrent() {
  const Memory memory = allocate(layout_.recurrent_bytes(), true);
  bytes_in_use_ += layout_.recurrent_bytes();
  return {memory.get(), [this, memory](uint8_t*) { bytes_in_use_ -= layout_.recurrent_bytes(); }};
}

StatePool::Memory StatePool::allocate_page() {
  const std::shared_ptr<Block> block = block_with_room();
  uint8_t* page = block->free_pages.back();
  block->free_pages.pop_back();
  bytes_in_use_ += layout_.page_bytes();
  return {page, [this, block](uint8_t* freed) {
            block->free_pages.push_back(freed);
            bytes_in_use_ -= layout_.page_bytes();
          }};
}

std::shared_ptr<StatePool::Block> StatePool::block_with_room() {
  std::erase_if(blocks_, [](const auto& block) { return block.expired(); });
  for (const auto& weak : blocks_) {
    if (auto block = weak.lock(); !block->free_pages.empty()) return block;
  }
  const size_t pages = pages_per_block(layout_, device_.allocation_unit());
  auto block = std::make_shared<Block>(allocate(pages * layout_.page_bytes(), false));
  for (size_t i = 0; i < pages; ++i) {
    block->free_pages.push_back(block->memory.get() + i * layout_.page_bytes());
  }
  if (pages > 1) blocks_.push_back(block);
  return block;
}

StatePool::Memory StatePool::allocate(size_t bytes, bool zeroed) {
  // The device works in order, so what is still queued for the last owner does no harm.
  std::unique_ptr<Buffer> reused = budget_.reuse(bytes);
  if (reused && zeroed) device_.zero(reused->data(), bytes);
  const auto held =
      std::make_shared<MemoryReservation>(budget_, round_up(bytes, device_.allocation_unit()));
  held->buffer = std::move(reused);
  while (!held->buffer) {
    try {
      held->buffer = device_.allocate(bytes);
    } catch (const OutOfMemory&) {
      if (!budget_.free_more()) throw;
    }
  }
  return {held->buffer->data(), [this, held, bytes](uint8_t*) {
            budget_.keep({std::move(held->buffer), bytes, held->bytes()});
          }};
}

}  // namespace spillway
