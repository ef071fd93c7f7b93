#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace spillway {

// Who wrote a piece of a prompt. Only the template may write control tokens.
struct Origin {
  enum class Kind : uint8_t { kTemplate, kMessage, kData };  // kData: tools, documents
  Kind kind = Kind::kTemplate;
  size_t message = 0;  // its index, for kMessage

  bool operator==(const Origin&) const = default;
};

struct TextSpan {
  std::string text;
  Origin origin;

  bool operator==(const TextSpan&) const = default;
};

// A rendered prompt, in order.
using PromptText = std::vector<TextSpan>;

}  // namespace spillway
