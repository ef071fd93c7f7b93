#include "chat/dialect.h"

#include <string_view>

namespace spillway {

Dialect Dialect::detect(const Tokenizer& tokenizer) {
  const auto open = tokenizer.find("<think>");
  const auto close = tokenizer.find("</think>");
  if (!open || !close) return {};
  return {.reasoning = Markers{*open, *close}};
}

bool Dialect::ends_in_reasoning(std::span<const Token> prompt, const Tokenizer& tokenizer) const {
  const auto is_blank = [&](Token token) {
    return tokenizer.bytes(token).find_first_not_of(" \n") == std::string_view::npos;
  };
  while (!prompt.empty() && is_blank(prompt.back())) prompt = prompt.first(prompt.size() - 1);
  return reasoning && !prompt.empty() && prompt.back() == reasoning->open;
}

}  // namespace spillway
