#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_size.h"
#include "base/file.h"
#include "base/function_ref.h"

namespace spillway::batch {

// Of a line, a row or a file that makes one item.
inline constexpr size_t kMaxItemBytes = 8 * kMiB;

// Reads a text file of any size piece by piece, past its byte order mark.
class TextCursor {
 public:
  explicit TextCursor(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_.path(); }
  bool at_end() const { return offset_ >= file_.size(); }
  size_t line() const { return line_; }

  // `measure` gives the size of the piece with which a text begins, or 0 if it needs more. The
  // file's last line is given a line break. Returns nothing if no piece is within the limit.
  std::optional<std::string> peek(FunctionRef<size_t(std::string_view)> measure) const;
  void skip(std::string_view piece);
  // However long it is.
  void skip_line();

 private:
  std::string read(size_t most) const;

  File file_;
  uint64_t offset_ = 0;
  size_t line_ = 1;
};

// A `measure` for lines.
inline constexpr auto kLineSize = [](std::string_view text) { return text.find('\n') + 1; };

}  // namespace spillway::batch
