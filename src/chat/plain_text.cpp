#include "chat/plain_text.h"

#include "base/error.h"
#include "base/file.h"
#include "text/tokenizer/unicode.h"

namespace spillway {

std::string plain_text(std::string bytes, std::string_view origin) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  if (find_invalid_utf8(bytes) != std::string_view::npos) {
    throw Error("{}: not UTF-8 text; convert it, for example with iconv", origin);
  }
  drop_carriage_returns(bytes);
  return bytes;
}

void drop_carriage_returns(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!std::string_view(text).substr(i).starts_with("\r\n")) text[kept++] = text[i];
  }
  text.resize(kept);
}

std::string read_plain_text(const std::filesystem::path& path) {
  return plain_text(read_file(path), path.string());
}

}  // namespace spillway
