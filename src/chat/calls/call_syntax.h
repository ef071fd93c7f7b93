#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "chat/calls/markup.h"
#include "chat/chat_request.h"
#include "chat/event.h"
#include "text/grammar/json_terms.h"
#include "text/prompt_text.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway {

// A tool that a reply may call.
struct Callable {
  const Tool* tool = nullptr;
  bool enforced = false;  // whether constraints hold its arguments to its schema
};

// They point into `rules`.
std::vector<Callable> callable_tools(const ReplyRules& rules);

// Turns one block of calls into kCall and kArguments events.
class CallReader {
 public:
  enum class Status : uint8_t { kUnfinished, kFinished, kMalformed };

  virtual ~CallReader() = default;

  // `input` is the symbols so far, from the block's opening. What has become events is removed from
  // its front. After kMalformed, any call's arguments have been closed and the rest is not markup.
  virtual Status read(std::string& input) = 0;
  // No more will come. An open call is closed if the model `ended_turn`, and else left unfinished.
  virtual void finish(std::string& input, bool ended_turn) = 0;
};

// How a family of models writes tool calls.
class CallSyntax {
 public:
  virtual ~CallSyntax() = default;

  // The marker in the first of openings(), if the tokenizer has one.
  virtual std::optional<Token> open_token() const = 0;

  // For a template that ignores tools: a paragraph of the system message that offers them.
  virtual std::string declare(std::span<const Tool> tools) const = 0;
  // For a template that ignores past calls: these as the model would write them. Only the markup
  // is the template's.
  virtual PromptText write(std::span<const ToolCall> calls) const = 0;

  virtual const MarkerSet& markers() const = 0;
  // The symbols that begin a block of calls, in each way that models write them.
  virtual std::span<const std::string> openings() const = 0;
  // Where one first begins in `symbols`, or may once more has come. Otherwise their size.
  size_t find_opening(std::string_view symbols) const;
  bool begins_block(std::string_view symbols) const;
  // What begins a block with no opening, which only the start of an answer can be.
  virtual std::optional<char> bare_opening() const { return std::nullopt; }
  // Whether a reply may have several calls.
  virtual bool allows_parallel() const { return true; }
  // What shows, after the opening, that a call has begun. Before anything else the opening is
  // prose.
  virtual grammar::Term sequel(grammar::Grammar& grammar, std::span<const Callable> tools) const;
  // The text that may stand beside calls of `tools`: any in which no block begins.
  virtual grammar::Term text(grammar::Grammar& grammar, std::span<const Callable> tools) const;
  // This and `tools` must outlive the reader.
  virtual std::unique_ptr<CallReader> reader(std::span<const Callable> tools,
                                             EventSink sink) const = 0;
  // One block, from its opening, which holds one call unless `parallel`. The reader must find valid
  // arguments in each of its strings. Throws BadRequest for a strict tool that cannot be enforced.
  virtual grammar::Term block(grammar::JsonTerms& json, std::span<const Callable> tools,
                              bool parallel) const = 0;
};

// Never null: a model with no syntax of its own is taught one.
std::shared_ptr<const CallSyntax> detect_call_syntax(const Tokenizer& tokenizer,
                                                     std::string_view chat_template);

}  // namespace spillway
