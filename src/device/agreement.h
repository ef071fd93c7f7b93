#pragma once

#include <optional>
#include <string>

#include "device/accelerator.h"

namespace spillway {

// Runs every operation and encoding on both devices, with few rows and with many, on the same
// random data. Describes the first whose results differ by more than rounding or are not finite, in
// one line that starts with its name. It takes 4 MiB on each device, and lets their errors through.
// Both devices must round as in training, or neither.
std::optional<std::string> find_disagreement(Device& device, Device& trusted);

// The same for a GPU's expert table, through decode steps with misses, against its own operations.
std::optional<std::string> find_table_disagreement(Accelerator& device);

}  // namespace spillway
