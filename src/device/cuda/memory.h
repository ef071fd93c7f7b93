#pragma once

#include <memory>
#include <span>

#include "device/accelerator.h"

// Buffers and pins may outlive the device, and wait for the whole card when they are destroyed.
namespace spillway::cuda {

// For destructors. If the card has failed, the next call that can throw says so.
void finish_work(int card) noexcept;

// Not zeroed.
std::unique_ptr<Buffer> allocate_on(int card, size_t bytes);

// Null if the system refuses.
std::unique_ptr<Pin> pin_for(int card, std::span<std::byte> memory);
bool is_pinned(int card, const void* address);
// Where kernels find some pinned memory, or null if they cannot.
const uint8_t* mapped_address(int card, const void* address);

}  // namespace spillway::cuda
