#include "chat/reply_markup.h"

#include <ranges>

#include "chat/calls/call_syntax.h"

namespace spillway {
namespace {

// Only a template writes control tokens, so what follows the last one is layout or the reply's
// first words.
std::optional<Token> last_control_token(std::span<const Token> prompt, const Tokenizer& tokenizer) {
  for (const Token token : std::views::reverse(prompt)) {
    if (tokenizer.is_control(token)) return token;
  }
  return std::nullopt;
}

}  // namespace

ReplyMarkup ReplyMarkup::detect(const Tokenizer& tokenizer, std::string_view chat_template) {
  ReplyMarkup markup{.calls = detect_call_syntax(tokenizer, chat_template)};
  const auto open = tokenizer.find("<think>");
  const auto close = tokenizer.find("</think>");
  if (open && close) markup.reasoning = Markers{*open, *close};
  return markup;
}

bool ReplyMarkup::ends_in_reasoning(std::span<const Token> prompt,
                                    const Tokenizer& tokenizer) const {
  return reasoning && last_control_token(prompt, tokenizer) == reasoning->open;
}

bool ReplyMarkup::ends_after_reasoning(std::span<const Token> prompt,
                                       const Tokenizer& tokenizer) const {
  return reasoning && last_control_token(prompt, tokenizer) == reasoning->close;
}

}  // namespace spillway
