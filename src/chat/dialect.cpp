#include "chat/dialect.h"

#include <algorithm>
#include <string_view>

namespace spillway {

Dialect Dialect::detect(const Tokenizer& tokenizer) {
  const auto open = tokenizer.find("<think>");
  const auto close = tokenizer.find("</think>");
  if (!open || !close) return {};
  return {.reasoning = Markers{*open, *close}};
}

bool Dialect::ends_in_reasoning(std::span<const Token> prompt, const Tokenizer& tokenizer) const {
  const auto last = std::find_if(prompt.rbegin(), prompt.rend(), [&](Token token) {
    return tokenizer.bytes(token).find_first_not_of(" \n") != std::string_view::npos;
  });
  return reasoning && last != prompt.rend() && *last == reasoning->open;
}

}  // namespace spillway
