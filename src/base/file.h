#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

namespace spillway {

// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A regular file, open for reading at any offset from any thread.
class File {
 public:
  explicit File(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  int descriptor() const { return buffered_.get(); }
  // The same file opened with O_DIRECT, or -1 where its file system refuses that.
  int direct_descriptor() const { return direct_.get(); }

  // Fills `out` or throws.
  void read(uint64_t offset, std::span<std::byte> out) const;
  // `code` is an errno, or 0 where the file ended early.
  [[noreturn]] void fail_read(uint64_t offset, int code) const;

 private:
  std::filesystem::path path_;
  Descriptor buffered_;
  Descriptor direct_;
  uint64_t size_ = 0;
};

struct ByteRange {
  const File* file = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  ByteRange slice(uint64_t start, uint64_t length) const { return {file, offset + start, length}; }
};

inline constexpr size_t kMaxWholeFileBytes = size_t{256} << 20;

// Reads a file or a pipe of at most kMaxWholeFileBytes.
std::string read_file(const std::filesystem::path& path);

}  // namespace spillway
