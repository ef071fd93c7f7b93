#pragma once

#include <memory>

#include "device/accelerator.h"

namespace spillway::cuda {

// The usable GPU with the most memory. Throws an Error that says why if there is none, or if this
// build has no CUDA. With `reference`, activations and the attention cache stay F32.
std::unique_ptr<Accelerator> open(bool reference);

}  // namespace spillway::cuda
