#include "chat/reply_parser.h"

#include <utility>

namespace spillway {

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt,
                         std::vector<std::string> stops, EventSink sink)
    : tokenizer_(tokenizer),
      dialect_(prompt.dialect),
      stops_(std::move(stops)),
      sink_(std::move(sink)) {
  if (dialect_.ends_in_reasoning(prompt.tokens, tokenizer)) enter(Part::kReasoning);
}

void ReplyParser::push(Token token) {
  const auto& markers = dialect_.reasoning;
  if (markers && part_ == Part::kStart && token == markers->open) {
    enter(Part::kReasoning);
  } else if (markers && part_ == Part::kReasoning && token == markers->close) {
    enter(Part::kText);
  } else {
    add(characters_.push(tokenizer_.bytes(token)));
  }
}

void ReplyParser::finish() {
  add(characters_.flush());
  emit(Event::Kind::kText, stops_.flush());
}

void ReplyParser::enter(Part part) {
  finish();
  part_ = part;
  after_marker_ = true;
}

void ReplyParser::add(std::string text) {
  if (after_marker_) text.erase(0, text.find_first_not_of('\n'));
  if (text.empty()) return;
  after_marker_ = false;

  if (part_ == Part::kReasoning) {
    add_reasoning(text);
  } else {
    if (text.find_first_not_of(" \n") != std::string::npos) part_ = Part::kText;
    emit(Event::Kind::kText, stops_.push(text));
  }
}

void ReplyParser::add_reasoning(const std::string& text) {
  std::string pending = held_breaks_ + text;
  const size_t end = pending.find_last_not_of('\n') + 1;  // npos wraps to 0
  held_breaks_ = pending.substr(end);
  pending.resize(end);
  emit(Event::Kind::kReasoning, std::move(pending));
}

void ReplyParser::emit(Event::Kind kind, std::string text) {
  if (!text.empty()) sink_({kind, std::move(text)});
}

}  // namespace spillway
