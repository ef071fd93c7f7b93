#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

namespace spillway::hub {

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

struct RepoFile {
  std::string name;
  uint64_t size = 0;
  std::string git_sha1;  // of the file, or of its pointer if it is kept in LFS
  std::string sha256;    // only if it is kept in LFS

  // What its content hashes to, which is also its blob's name.
  const std::string& hash() const { return sha256.empty() ? git_sha1 : sha256; }
  // Whether its name and hashes can be used in paths without leaving the cache.
  bool is_safe() const;
};

inline uint64_t bytes_of(std::span<const RepoFile> files) {
  uint64_t bytes = 0;
  for (const RepoFile& file : files) bytes += file.size;
  return bytes;
}

// The files of one revision of a repository.
struct Listing {
  std::string commit;
  std::map<std::string, RepoFile, std::less<>> files;
};

}  // namespace spillway::hub
