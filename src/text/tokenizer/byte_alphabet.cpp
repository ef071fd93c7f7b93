#include "text/tokenizer/byte_alphabet.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace spillway {
namespace {

constexpr int16_t kNoByte = -1;

// Printable Latin-1 stands for itself, and the 68 other bytes follow from U+0100 in order.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(kNoByte);
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? static_cast<size_t>(byte) : next++] = byte;
  }
  return bytes;
}();

}  // namespace

bool append_spelled_bytes(std::string& bytes, std::string_view spelling) {
  for (size_t i = 0; i < spelling.size(); ++i) {
    size_t code = static_cast<uint8_t>(spelling[i]);
    if (code >= 0x80) {
      // No character of the alphabet takes more than two bytes.
      if ((code & 0xE0) != 0xC0 || ++i == spelling.size()) return false;
      code = (code & 0x1F) << 6 | (static_cast<uint8_t>(spelling[i]) & 0x3F);
    }
    if (code >= kByteOfCharacter.size() || kByteOfCharacter[code] == kNoByte) return false;
    bytes += static_cast<char>(kByteOfCharacter[code]);
  }
  return true;
}

}  // namespace spillway
