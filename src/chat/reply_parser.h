#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "chat/prompt.h"
#include "chat/stop_strings.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {

// A piece of a reply: whole UTF-8 characters, at least one.
struct Event {
  enum class Kind : uint8_t { kReasoning, kText };
  Kind kind = Kind::kText;
  std::string text;
};

using EventSink = std::function<void(const Event&)>;

// Turns a reply's tokens into events. The line breaks around reasoning markers are layout, which
// the template writes again, and are dropped. Stop strings apply to the text, not the reasoning.
class ReplyParser {
 public:
  ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt, std::vector<std::string> stops,
              EventSink sink);

  void push(Token token);
  // Sends what was held back.
  void finish();
  // Whether a stop string has ended the reply.
  bool stopped() const { return stops_.stopped(); }

 private:
  enum class Part : uint8_t { kStart, kReasoning, kText };

  void enter(Part part);
  void add(std::string text);
  void add_reasoning(const std::string& text);
  void emit(Event::Kind kind, std::string text);

  const Tokenizer& tokenizer_;
  Dialect dialect_;
  StopStrings stops_;
  EventSink sink_;
  Utf8Stream characters_;
  Part part_ = Part::kStart;
  bool after_marker_ = false;
  std::string held_breaks_;  // at the end of the reasoning so far
};

}  // namespace spillway
