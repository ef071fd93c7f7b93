#include "cli/npy_writer.h"

#include <unistd.h>

#include <bit>
#include <cerrno>
#include <string>

#include "base/error.h"

namespace spillway::cli {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

NpyWriter::NpyWriter(const fs::path& path)
    : path_(fs::weakly_canonical(path)),
      partial_(fmt::format("{}.{}.partial", path_.string(), getpid())),
      file_(nullptr, std::fclose) {
  // Renaming would replace a device or a pipe instead of writing to it.
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw Error("{}: not a regular file; name a file for the logits", path.string());
  }
  file_.reset(std::fopen(partial_.c_str(), "wbe"));
  check(file_ != nullptr);
  write_header();
}

NpyWriter::~NpyWriter() { std::remove(partial_.c_str()); }

void NpyWriter::append(std::span<const float> row) {
  require(rows_ == 0 || row.size() == columns_, "rows are equally long");
  columns_ = row.size();
  ++rows_;
  check(std::fwrite(row.data(), sizeof(float), row.size(), file_.get()) == row.size());
}

void NpyWriter::commit() {
  check(std::fseek(file_.get(), 0, SEEK_SET) == 0);
  write_header();
  check(std::fclose(file_.release()) == 0);
  check(std::rename(partial_.c_str(), path_.c_str()) == 0);
}

// Version 1.0: magic, version, a 16-bit length, and a Python literal padded to 128 bytes in all.
void NpyWriter::write_header() {
  constexpr char kLength = 128 - 10;
  const std::string literal = fmt::format(
      "{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, columns_);
  const std::string header = std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kLength, 0} +
                             fmt::format("{:<{}}\n", literal, kLength - 1);
  check(std::fwrite(header.data(), 1, header.size(), file_.get()) == header.size());
}

void NpyWriter::check(bool succeeded) const {
  if (succeeded) return;
  throw Error("{}: cannot write it ({}); check the folder and its free space", path_.string(),
              describe_errno(errno));
}

}  // namespace spillway::cli
