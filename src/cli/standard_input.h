#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "chat/length_guard.h"

namespace spillway::cli {

// Far more than any context holds, and little enough to be refused quickly.
inline constexpr size_t kMaxInputBytes = size_t{16} << 20;

// Whether something arrives on stdin, or it ends, within `patience`.
bool stdin_responds(std::chrono::milliseconds patience);

// These throw Error past kMaxInputBytes. The line has no ending, and is absent after the last.
std::string read_stdin();
// A line that `guard` refuses is read to its end but not kept, and then TooLong is thrown.
std::optional<std::string> read_stdin_line(LengthGuard guard);

}  // namespace spillway::cli
