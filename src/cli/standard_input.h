#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

namespace spillway::cli {

// Far more than any context holds, and little enough to be refused quickly.
inline constexpr size_t kMaxInputBytes = size_t{16} << 20;

// Whether something arrives on stdin, or it ends, within `patience`.
bool stdin_responds(std::chrono::milliseconds patience);

// These throw Error past kMaxInputBytes. The line has no ending, and is absent after the last.
std::string read_stdin();
std::optional<std::string> read_stdin_line();

}  // namespace spillway::cli
