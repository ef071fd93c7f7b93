#include "batch/input/text_cursor.h"

#include <algorithm>
#include <span>

#include "base/error.h"

namespace spillway::batch {
namespace {

constexpr size_t kFirstWindow = 2 * kKiB;

}  // namespace

TextCursor::TextCursor(const std::filesystem::path& path) : file_(path) {
  const std::string start = read(3);
  if (start == "\xEF\xBB\xBF") offset_ = start.size();
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    throw Error("{}: line 1 is UTF-16; save the file as UTF-8", path.string());
  }
}

std::string TextCursor::read(size_t most) const {
  std::string text(std::min<uint64_t>(most, file_.size() - offset_), '\0');
  file_.read(offset_, std::as_writable_bytes(std::span(text)));
  return text;
}

std::optional<std::string> TextCursor::peek(FunctionRef<size_t(std::string_view)> measure) const {
  for (size_t window = kFirstWindow; window <= kMaxItemBytes; window *= 2) {
    std::string text = read(window);
    const bool is_all = offset_ + text.size() == file_.size();
    if (is_all && !text.ends_with('\n')) text += '\n';
    // Half of a CRLF would pass for a whole line break.
    if (text.ends_with('\r')) text.pop_back();
    if (const size_t size = measure(text)) return text.substr(0, size);
    if (is_all) break;
  }
  return std::nullopt;
}

void TextCursor::skip(std::string_view piece) {
  offset_ = std::min<uint64_t>(offset_ + piece.size(), file_.size());
  line_ += std::ranges::count(piece, piece.ends_with('\r') ? '\r' : '\n');
}

void TextCursor::skip_line() {
  for (size_t size = 0; size == 0 && !at_end();) {
    const std::string text = read(kMiB);
    size = kLineSize(text);
    offset_ += size > 0 ? size : text.size();
  }
  ++line_;
}

}  // namespace spillway::batch
