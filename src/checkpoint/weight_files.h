#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"

// What the readers of both containers need in order to open files and to refuse them.
namespace spillway {

// Offsets up to this can be added and scaled without overflow.
inline constexpr uint64_t kMaxFileBytes = uint64_t{1} << 56;

using WeightFiles = std::vector<std::unique_ptr<File>>;

// Opens all of a model's files, raising the process's soft limit on descriptors if they need it.
WeightFiles open_weight_files(std::span<const std::filesystem::path> paths);

void refuse_lfs_pointer(const File& file);

// Throws unless `file` has at least `size` bytes.
void check_length(const File& file, uint64_t size);

[[noreturn]] void fail_header(const File& file, std::string_view cause);

// Whether a name that came from a file or a server stays inside the folder it is appended to, and
// is fit to print.
bool is_safe_relative_path(std::string_view name);

}  // namespace spillway
