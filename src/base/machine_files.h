#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Readers of /proc and /sys, for machine.h. Kernels and sandboxes differ in which files they have,
// so one that cannot be read is empty, not an error.
namespace spillway::machine {

// An absolute path of the machine whose /proc and /sys lie under `root`.
std::filesystem::path under(const std::filesystem::path& root, const std::filesystem::path& path);

using Words = std::vector<std::string>;

std::vector<Words> read_lines(const std::filesystem::path& file);

// The first word in `file`.
std::string read_word(const std::filesystem::path& file);

// Nothing for "max", "-1" and whatever else is not a count.
std::optional<uint64_t> parse_count(std::string_view word);

// The count in `column` of the line that starts with `key`.
std::optional<uint64_t> find_count(const std::vector<Words>& lines, std::string_view key,
                                   size_t column = 1);

struct Mount {
  std::string device;             // "major:minor"
  std::filesystem::path subtree;  // which folder of the file system is mounted
  std::filesystem::path point;
  std::string type;
  std::string source;
  std::string options;
};

// In the kernel's order, in which a mount hides earlier ones at the same point.
std::vector<Mount> read_mounts(const std::filesystem::path& root);

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

// The folders of this process's cgroup and its visible ancestors, in version 2's hierarchy and in
// version 1's for `controller`.
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& root,
                                                  std::string_view controller);

}  // namespace spillway::machine
