#pragma once

#include <cstdint>

namespace spillway {

// Whether weights are read past the page cache or through it.
enum class ReadMode : uint8_t { kAuto, kDirect, kBuffered };

// What becomes of experts that a GPU needs and does not have: split between the other two by their
// measured speeds, copied to it, or computed on the CPU.
enum class MissMode : uint8_t { kAuto, kCopy, kCpu };

// Whether a layer's experts are predicted and read while its attention runs. kAuto does so for as
// long as it is measured to save time.
enum class PrefetchMode : uint8_t { kAuto, kOn, kOff };

}  // namespace spillway
