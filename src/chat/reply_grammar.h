#pragma once

#include <span>

#include "chat/calls/call_syntax.h"
#include "chat/chat_request.h"
#include "text/grammar/grammar.h"

namespace spillway {

// The symbols that a reply may consist of, apart from its reasoning.
struct ReplyGrammar {
  grammar::Term without_reasoning = grammar::kNothing;
  // Line breaks after the reasoning are layout, so this is kNothing if the text must begin with
  // one.
  grammar::Term after_reasoning = without_reasoning;
};

// `syntax` is null if the reply has no markup, and `tools` are the rules' callable ones. Throws
// BadRequest for rules that cannot be enforced.
ReplyGrammar reply_grammar(grammar::Grammar& grammar, const ReplyRules& rules,
                           const CallSyntax* syntax, std::span<const Callable> tools);

}  // namespace spillway
