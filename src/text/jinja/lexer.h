#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spillway::jinja {

struct Token {
  enum class Kind : uint8_t {
    kText,    // between tags
    kSymbol,  // an operator, a bracket, or one of {{ }} {% %}
    kName,
    kString,  // with its escapes decoded
    kNumber,  // without its underscores
    kEnd,
  };

  Kind kind;
  std::string text;
  size_t line;
};

// As jinja2 with trim_blocks and lstrip_blocks. The last token is kEnd. Errors start "line N: ".
std::vector<Token> tokenize(std::string_view source);

}  // namespace spillway::jinja
