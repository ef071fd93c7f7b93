#include "text/tokenizer/utf8_stream.h"

#include <cstddef>
#include <cstdint>
#include <utility>

namespace spillway {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// 0 for a byte that starts no character.
size_t character_size(uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

bool continues(std::string_view unfinished, uint8_t byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  // Four lead bytes narrow the second, against overlong forms, surrogates and code points past
  // U+10FFFF (table 3-7 of the Unicode standard).
  if (unfinished == "\xE0") return byte >= 0xA0;
  if (unfinished == "\xED") return byte < 0xA0;
  if (unfinished == "\xF0") return byte >= 0x90;
  if (unfinished == "\xF4") return byte < 0x90;
  return true;
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!continues(unfinished_, static_cast<uint8_t>(byte))) text += flush();
    unfinished_ += byte;
    const size_t size = character_size(static_cast<uint8_t>(unfinished_.front()));
    if (size == 0) {
      text += flush();
    } else if (size == unfinished_.size()) {
      text += std::exchange(unfinished_, {});
    }
  }
  return text;
}

std::string Utf8Stream::flush() {
  if (unfinished_.empty()) return {};
  unfinished_.clear();
  return std::string(kReplacement);
}

}  // namespace spillway
