#pragma once

#include <cstdint>
#include <functional>

namespace spillway {

// Told how far a long job has come. May be empty.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace spillway
