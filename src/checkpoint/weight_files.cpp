#include "checkpoint/weight_files.h"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace spillway {
namespace {

void make_room_for_descriptors(std::span<const std::filesystem::path> paths) {
  constexpr rlim_t kDescriptorsPerFile = 2;
  // For the rest of the program: the least that it runs with, and what it usually gets.
  constexpr rlim_t kFewestOthers = 32;
  constexpr rlim_t kUsualOthers = 1024;

  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlim_t held = kDescriptorsPerFile * paths.size();
  limit.rlim_cur = std::clamp(held + kUsualOthers, limit.rlim_cur, limit.rlim_max);
  if (limit.rlim_cur < held + kFewestOthers) {
    throw Error("{}: its {} files need {} descriptors and the limit is {}; raise it with ulimit -n",
                paths.front().parent_path().string(), paths.size(), held + kFewestOthers,
                limit.rlim_max);
  }
  setrlimit(RLIMIT_NOFILE, &limit);
}

void refuse_missing(std::span<const std::filesystem::path> paths) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> missing;
  for (const std::filesystem::path& path : paths) {
    if (!exists(path)) missing.push_back(missing.empty() ? path : path.filename());
  }
  if (missing.empty()) return;
  if (missing.size() == 1) {
    throw Error("{}: this part of the model is missing; download it", missing.front());
  }
  const auto others = std::span(missing).first(std::min(missing.size(), kMostNamed)).subspan(1);
  throw Error(
      "{}: this part of the model is missing, along with {}{}; download them", missing.front(),
      fmt::join(others, ", "),
      missing.size() > kMostNamed ? fmt::format(" and {} more", missing.size() - kMostNamed) : "");
}

}  // namespace

WeightFiles open_weight_files(std::span<const std::filesystem::path> paths) {
  refuse_missing(paths);
  make_room_for_descriptors(paths);
  WeightFiles files;
  for (const std::filesystem::path& path : paths) {
    files.push_back(std::make_unique<File>(path));
    refuse_lfs_pointer(*files.back());
  }
  return files;
}

void refuse_lfs_pointer(const File& file) {
  constexpr std::string_view kOpening = "version https://git-lfs";
  std::array<char, kOpening.size()> opening{};
  if (file.size() < opening.size()) return;
  file.read(0, std::as_writable_bytes(std::span(opening)));
  if (std::ranges::equal(opening, kOpening)) {
    throw Error("{}: a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
                file.path().string());
  }
}

void check_length(const File& file, uint64_t size) {
  if (size > file.size()) {
    throw Error("{}: cut short at {} bytes, where its header needs at least {}; download it again",
                file.path().string(), file.size(), size);
  }
}

void fail_header(const File& file, std::string_view cause) {
  throw Error("{}: damaged header ({}); download the file again", file.path().string(), cause);
}

bool is_safe_relative_path(std::string_view name) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  const std::filesystem::path path(name);
  return !name.empty() && path.is_relative() && std::ranges::none_of(name, is_control) &&
         std::ranges::none_of(path, [](const std::filesystem::path& part) {
           return part.empty() || part == "." || part == "..";
         });
}

}  // namespace spillway
