#include "cli/npy_writer.h"

#include <bit>
#include <string>

#include "base/error.h"

namespace spillway::cli {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

fs::path checked_target(const fs::path& path) {
  // Renaming would replace a device or a pipe instead of writing to it.
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw Error("{}: not a regular file; name a file for the logits", path.string());
  }
  return fs::weakly_canonical(path);
}

// Version 1.0: magic, version, a 16-bit length, and a Python literal padded to 128 bytes in all.
std::string header(size_t rows, size_t columns) {
  constexpr char kLength = 128 - 10;
  const std::string literal =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kLength, 0} +
         fmt::format("{:<{}}\n", literal, kLength - 1);
}

}  // namespace

NpyWriter::NpyWriter(const fs::path& path) : file_(checked_target(path), NewFile::Readers::kAll) {
  file_.append(std::as_bytes(std::span<const char>(header(0, 0))));
}

void NpyWriter::append(std::span<const float> row) {
  require(rows_ == 0 || row.size() == columns_, "rows are equally long");
  columns_ = row.size();
  ++rows_;
  file_.append(std::as_bytes(row));
}

void NpyWriter::commit() {
  file_.overwrite(0, std::as_bytes(std::span<const char>(header(rows_, columns_))));
  file_.commit();
}

}  // namespace spillway::cli
