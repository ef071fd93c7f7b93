#pragma once

#include <cstdint>

#include "formats/encoding.h"

namespace spillway::cpu {

// Does nothing but multiply and add in registers, for a millisecond or so, with numbers as wide as
// those that `encoding` is computed in. Returns how many operations that was.
uint64_t exercise(Encoding encoding);

}  // namespace spillway::cpu
