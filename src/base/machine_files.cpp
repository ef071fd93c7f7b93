#include "base/machine_files.h"

#include <algorithm>
#include <charconv>
#include <fstream>

namespace spillway::machine {
namespace {

namespace fs = std::filesystem;

// mountinfo writes white space and backslashes in octal: "\040".
std::string unescape(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    const std::string_view digits = std::string_view(text).substr(at + 1, 3);
    unsigned char code = 0;
    if (std::from_chars(digits.begin(), digits.end(), code, 8).ptr == digits.begin() + 3) {
      text.replace(at, 4, 1, static_cast<char>(code));
    }
  }
  return text;
}

bool lists(const std::string& comma_separated, std::string_view item) {
  return ("," + comma_separated + ",").find("," + std::string(item) + ",") != std::string::npos;
}

// /proc/self/cgroup has a line "id:controllers:path" for each hierarchy. Version 2's names no
// controllers.
fs::path own_cgroup(const fs::path& root, std::string_view controller) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(file, id, ':') && getline(file, controllers, ':') && getline(file, path)) {
    if (lists(controllers, controller)) return path;
  }
  return {};
}

}  // namespace

fs::path under(const fs::path& root, const fs::path& path) { return root / path.relative_path(); }

std::vector<Words> read_lines(const fs::path& file) {
  std::vector<Words> lines;
  std::ifstream stream(file);
  for (std::string line; getline(stream, line);) {
    Words& words = lines.emplace_back();
    // Not by a string stream, which is slow to make, and memory is looked at many times a second.
    for (size_t at = 0; (at = line.find_first_not_of(" \t", at)) != std::string::npos;) {
      at += words.emplace_back(line, at, line.find_first_of(" \t", at) - at).size();
    }
  }
  return lines;
}

std::string read_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::optional<uint64_t> parse_count(std::string_view word) {
  uint64_t count = 0;
  if (std::from_chars(word.begin(), word.end(), count).ec != std::errc()) return std::nullopt;
  return count;
}

std::optional<uint64_t> find_count(const std::vector<Words>& lines, std::string_view key,
                                   size_t column) {
  for (const Words& line : lines) {
    if (line.size() > column && line.front() == key) return parse_count(line[column]);
  }
  return std::nullopt;
}

std::vector<Mount> read_mounts(const fs::path& root) {
  // id parent device subtree point flags [tags...] - type source options
  std::vector<Mount> mounts;
  for (const Words& line : read_lines(root / "proc/self/mountinfo")) {
    const auto dash = std::ranges::find(line, "-");
    if (dash - line.begin() < 6 || line.end() - dash < 3) continue;
    mounts.push_back({line[2], unescape(line[3]), unescape(line[4]), dash[1], unescape(dash[2]),
                      unescape(line.back())});
  }
  return mounts;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  for (const Mount& mount : read_mounts(root)) {
    const bool is_v1 = mount.type == "cgroup" && lists(mount.options, controller);
    if (!is_v1 && mount.type != "cgroup2") continue;

    // A container may be told the host's path, yet have its own cgroup mounted as the top.
    fs::path folder = under(root, mount.point);
    folders.push_back(folder);
    const fs::path own = own_cgroup(root, is_v1 ? controller : "");
    if (!is_within(own, mount.subtree)) continue;
    for (const fs::path& step : own.lexically_relative(mount.subtree)) {
      if (step == "." || step == "..") break;
      folders.push_back(folder /= step);
    }
  }
  return folders;
}

}  // namespace spillway::machine
