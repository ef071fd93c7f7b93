#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/byte_size.h"
#include "base/error.h"

namespace spillway {
namespace {

Descriptor open_for_reading(const std::filesystem::path& path, int flags = 0) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!file) {
    throw Error("{}: cannot open it ({}); check the path and its permissions", path.string(),
                describe_errno(errno));
  }
  return file;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

File::File(std::filesystem::path path) : path_(std::move(path)) {
  // Checked first, because opening a pipe would wait for a writer.
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error("{}: not a regular file; check the path", path_.string());
  }
  buffered_ = open_for_reading(path_);
  direct_ = Descriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  size_ = status.st_size;
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_read(offset, count < 0 ? errno : 0);
    offset += count;
    out = out.subspan(count);
  }
}

void File::fail_read(uint64_t offset, int code) const {
  throw Error("{}: cannot read at byte {} ({}); check the disk, or download the file again",
              path_.string(), offset, code == 0 ? "the file ends early" : describe_errno(code));
}

std::string read_file(const std::filesystem::path& path) {
  const Descriptor file = open_for_reading(path);
  std::string content;
  std::array<char, 65536> piece{};
  while (const ssize_t count = ::read(file.get(), piece.data(), piece.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      throw Error("{}: cannot read it ({}); check the path", path.string(), describe_errno(errno));
    }
    content.append(piece.data(), count);
    if (content.size() > kMaxWholeFileBytes) {
      throw Error("{}: larger than the limit of {}; check that it is the right file", path.string(),
                  format_bytes(kMaxWholeFileBytes));
    }
  }
  return content;
}

}  // namespace spillway
