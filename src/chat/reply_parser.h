#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/calls/call_syntax.h"
#include "chat/calls/trailing_calls.h"
#include "chat/chat_request.h"
#include "chat/event.h"
#include "chat/prompt.h"
#include "chat/stop_strings.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {

// Turns a reply's tokens into events. The line breaks around reasoning markers and the white space
// around calls are layout, which the template writes again, and are dropped. Stop strings apply
// only to the text.
class ReplyParser {
 public:
  // `rules` must outlive it. Calls are looked for only if it has tools. Their events have no id.
  ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt, const ReplyRules& rules,
              std::vector<std::string> stops, EventSink sink);
  ReplyParser(const ReplyParser&) = delete;
  ReplyParser& operator=(const ReplyParser&) = delete;

  void push(Token token);
  // Sends what was held back. `ended_turn` is whether the model chose to stop.
  void finish(bool ended_turn);

  // Whether the next token is reasoning, unless it closes that.
  bool in_reasoning() const { return part_ == Part::kReasoning; }
  // Whether a block of calls has opened and not yet closed.
  bool in_calls() const { return reader_ != nullptr; }
  // The one that has ended the reply.
  std::optional<std::string> stop_string() const { return stops_.hit(); }

 private:
  enum class Part : uint8_t { kStart, kReasoning, kText };

  void enter(Part part);
  void add(std::string symbols);
  void add_reasoning(std::string_view symbols);
  void add_text_and_calls(std::string_view symbols);
  std::optional<size_t> find_bare_opening() const;
  void add_text(std::string_view symbols);
  void on_call_event(const Event& event);
  std::string spell(std::string_view symbols) const;
  void emit(Event::Kind kind, std::string text);

  const Tokenizer& tokenizer_;
  ReplyMarkup markup_;  // its `calls` is null if no tool may be called
  std::vector<Callable> tools_;
  bool text_is_json_;
  StopStrings stops_;
  EventSink sink_;
  Utf8Stream characters_;
  Part part_ = Part::kStart;
  bool after_marker_ = false;

  std::string held_breaks_;  // at the end of the reasoning so far
  std::optional<TrailingCalls> trailing_;

  std::string held_space_;  // at the end of the text so far
  std::string unread_;      // symbols that are markup, or may be
  std::unique_ptr<CallReader> reader_;
  bool has_text_ = false;
  bool after_call_ = false;      // with no text since
  bool block_has_call_ = false;  // reader_ has sent one
};

}  // namespace spillway
