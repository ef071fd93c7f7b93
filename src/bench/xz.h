#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace spillway {

// What an xz file holds, which may be at most `limit` bytes.
std::string read_xz_file(const std::filesystem::path& path, size_t limit);

}  // namespace spillway
