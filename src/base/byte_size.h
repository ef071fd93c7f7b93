#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace spillway {

inline constexpr uint64_t kKiB = uint64_t{1} << 10;
inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// Reads "8G", "8GiB", "8gb", "1.5T" or plain bytes. Every unit is a power of 1024, as on a RAM
// module's label.
uint64_t parse_bytes(std::string_view text);

// Writes "1.5 GiB".
std::string format_bytes(uint64_t bytes);

}  // namespace spillway
