#include "engine/prefix_cache/state_file.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/byte_size.h"
#include "base/file.h"
#include "base/new_file.h"

namespace spillway {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array kMagic = {'S', 'P', 'W', 'S', 'T', 'A', 'T', 'E'};
constexpr uint32_t kVersion = 1;
// State passes through host memory, and is added to the checksum, this much at a time.
constexpr size_t kBlockBytes = kMiB;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t tag = 0;
  uint64_t id = 0;
  uint64_t tokens = 0;
};

uint64_t add_to(uint64_t checksum, std::span<const std::byte> bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), checksum);
}

// Stops, and returns false, if `visit` does.
bool for_each_block(
    std::span<const Sequence::Piece> pieces,
    FunctionRef<bool(Device&, uint8_t* on_device, std::span<std::byte> host)> visit) {
  std::vector<std::byte> buffer(kBlockBytes);
  for (const auto& [device, data, bytes] : pieces) {
    for (size_t done = 0; done < bytes; done += kBlockBytes) {
      const std::span block = std::span(buffer).first(std::min(kBlockBytes, bytes - done));
      if (!visit(*device, data + done, block)) return false;
    }
  }
  return true;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : file_(path) {}

  StateLabel read_label() {
    Header header;
    read(std::as_writable_bytes(std::span(&header, 1)));
    expect(header.magic == kMagic && header.tokens <= file_.size() / sizeof(Token) &&
           header.tokens <= kMaxTokens);
    StateLabel label{header.id, header.tag, std::vector<Token>(header.tokens)};
    read(std::as_writable_bytes(std::span(label.tokens)));
    verify();
    if (header.version != kVersion) {
      throw LaterVersion("{}: saved by a later version of Spillway", file_.path().string());
    }
    return label;
  }

  void read(std::span<std::byte> out) {
    expect(out.size() <= file_.size() - offset_);
    file_.read(offset_, out);
    offset_ += out.size();
    checksum_ = add_to(checksum_, out);
  }

  void verify() {
    const uint64_t expected = checksum_;
    uint64_t stored = 0;
    read(std::as_writable_bytes(std::span(&stored, 1)));
    expect(stored == expected);
  }

  void expect(bool sound) const {
    if (!sound) throw DamagedFile("{}: damaged", file_.path().string());
  }

 private:
  static constexpr size_t kMaxTokens = size_t{1} << 22;

  File file_;
  uint64_t offset_ = 0;
  uint64_t checksum_ = 0;
};

}  // namespace

uint64_t state_file_bytes(size_t tokens, std::span<const Sequence::Piece> pieces) {
  uint64_t bytes = sizeof(Header) + tokens * sizeof(Token) + 2 * sizeof(uint64_t);
  for (const Sequence::Piece& piece : pieces) bytes += piece.bytes;
  return bytes;
}

bool write_state_file(const std::filesystem::path& path, const StateLabel& label,
                      std::span<const Sequence::Piece> pieces, FunctionRef<bool()> keep_going) {
  NewFile file(path, NewFile::Readers::kOwner);
  uint64_t checksum = 0;
  const auto write = [&](std::span<const std::byte> bytes) {
    file.append(bytes);
    checksum = add_to(checksum, bytes);
  };
  const auto seal = [&] { write(std::bit_cast<std::array<std::byte, 8>>(checksum)); };

  const Header header{.tag = label.tag, .id = label.id, .tokens = label.tokens.size()};
  write(std::as_bytes(std::span(&header, 1)));
  write(std::as_bytes(std::span(label.tokens)));
  seal();
  const bool whole =
      for_each_block(pieces, [&](Device& device, const uint8_t* data, std::span<std::byte> block) {
        device.download(data, block);
        write(block);
        return keep_going();
      });
  if (!whole) return false;
  seal();
  file.commit();
  return true;
}

StateLabel read_state_label(const std::filesystem::path& path) { return Reader(path).read_label(); }

void read_state_file(const std::filesystem::path& path, uint64_t id, std::span<const Token> tokens,
                     std::span<const Sequence::Piece> pieces) {
  Reader reader(path);
  const StateLabel label = reader.read_label();
  reader.expect(label.id == id && std::ranges::equal(label.tokens, tokens));
  for_each_block(pieces, [&](Device& device, uint8_t* data, std::span<std::byte> block) {
    reader.read(block);
    device.upload(block, data);
    return true;
  });
  reader.verify();
}

}  // namespace spillway
