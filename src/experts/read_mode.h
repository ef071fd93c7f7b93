#pragma once

#include <cstdint>

namespace spillway {

// Whether weights are read past the page cache or through it.
enum class ReadMode : uint8_t { kAuto, kDirect, kBuffered };

}  // namespace spillway
