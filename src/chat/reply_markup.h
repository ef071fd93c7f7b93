#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/token.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway {

class CallSyntax;

// The markup in a model's replies. Markers are tokens, so a reply that spells one out of ordinary
// pieces is only quoting it. With no markers, all of a reply is text.
struct ReplyMarkup {
  struct Markers {
    Token open = 0;
    Token close = 0;
  };

  std::optional<Markers> reasoning;
  std::shared_ptr<const CallSyntax> calls;

  static ReplyMarkup detect(const Tokenizer& tokenizer, std::string_view chat_template);

  // Whether the template has opened the reasoning itself, so that the reply starts inside it.
  bool ends_in_reasoning(std::span<const Token> prompt, const Tokenizer& tokenizer) const;
  // Whether it has closed the reasoning too, as it does when thinking is off.
  bool ends_after_reasoning(std::span<const Token> prompt, const Tokenizer& tokenizer) const;
};

}  // namespace spillway
