#include "chat/plain_text.h"

#include "base/error.h"
#include "base/file.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {

std::string plain_text(std::string_view bytes, std::string_view origin) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  if (Utf8Stream().push(bytes) != bytes) {
    throw Error("{}: not UTF-8 text; convert it, for example with iconv", origin);
  }
  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (!bytes.substr(i).starts_with("\r\n")) text += bytes[i];
  }
  return text;
}

std::string read_plain_text(const std::filesystem::path& path) {
  return plain_text(read_file(path), path.string());
}

}  // namespace spillway
