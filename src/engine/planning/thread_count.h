#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/function_ref.h"

namespace spillway {

// Times prefill and decode with a number of threads, within `room` bytes, and gives one figure for
// both.
double time_threads(size_t threads, uint64_t room);

// The first of `counts`, unless `speed_of` finds another clearly faster. The answer is kept in the
// machine's profile.
size_t choose_threads(std::span<const size_t> counts, FunctionRef<double(size_t)> speed_of);

}  // namespace spillway
