#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace spillway {

enum class Normalization : uint8_t { kNone, kNfc };

// Text in a normal form, with the way back to offsets in its source.
class NormalizedText {
 public:
  // `source` is valid UTF-8.
  NormalizedText(std::string_view source, Normalization form);

  std::string_view text() const { return text_; }
  // An offset inside a rewritten stretch maps to the end of that stretch's source.
  size_t source_offset(size_t offset) const;

 private:
  struct Rewrite {
    size_t begin = 0;
    size_t end = 0;
    size_t source_end = 0;
  };

  // Appends `cluster`, the normal form of source[begin, end).
  void append(std::span<const int32_t> cluster, std::string_view source, size_t begin, size_t end);

  std::string text_;
  std::vector<Rewrite> rewrites_;
};

}  // namespace spillway
