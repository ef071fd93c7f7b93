#pragma once

#include <span>

#include "chat/calls/call_syntax.h"
#include "chat/request.h"
#include "text/grammar/grammar.h"

namespace spillway {

// The symbols that may follow the reasoning. `syntax` is null if the reply has no markup, and
// `tools` are the rules' callable ones. Throws BadRequest for rules that cannot be enforced.
grammar::Term reply_grammar(grammar::Grammar& grammar, const ReplyRules& rules,
                            const CallSyntax* syntax, std::span<const Callable> tools);

}  // namespace spillway
