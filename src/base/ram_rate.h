#pragma once

#include <cstddef>
#include <cstdint>

namespace spillway {

// Bytes a second that plain loops read from RAM on this many threads. It takes a fraction of a
// second, and no more than `room` bytes.
double measure_ram_rate(size_t threads, uint64_t room);

}  // namespace spillway
