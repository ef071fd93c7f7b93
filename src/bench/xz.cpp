#include "bench/xz.h"

#include <lzma.h>

#include <array>
#include <memory>
#include <new>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/file.h"

namespace spillway {
namespace {

constexpr uint64_t kMaxDecoderBytes = 128 * kMiB;  // xz -9 needs 65 MiB

const char* describe(lzma_ret status) {
  if (status == LZMA_FORMAT_ERROR) return "not an xz file; drop the .xz if it is plain text";
  if (status == LZMA_BUF_ERROR) return "cut short; copy it again";
  if (status == LZMA_MEMLIMIT_ERROR) return "its dictionary is too large; compress it with xz -9";
  return "damaged xz data; copy it again";
}

}  // namespace

std::string read_xz_file(const std::filesystem::path& path, size_t limit) {
  const std::string packed = read_file(path);
  lzma_stream stream{};
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> owner(&stream, lzma_end);
  lzma_ret status = lzma_stream_decoder(&stream, kMaxDecoderBytes, LZMA_CONCATENATED);
  stream.next_in = reinterpret_cast<const uint8_t*>(packed.data());
  stream.avail_in = packed.size();

  std::string content;
  std::array<char, 64 * kKiB> piece{};
  while (status == LZMA_OK) {
    stream.next_out = reinterpret_cast<uint8_t*>(piece.data());
    stream.avail_out = piece.size();
    status = lzma_code(&stream, LZMA_FINISH);
    if (stream.total_out > limit) {
      throw Error("{}: holds more than the limit of {}; use a part of it", path.string(),
                  format_bytes(limit));
    }
    content.append(piece.data(), piece.size() - stream.avail_out);
  }
  if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
  if (status != LZMA_STREAM_END) throw Error("{}: {}", path.string(), describe(status));
  return content;
}

}  // namespace spillway
