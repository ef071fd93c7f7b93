#include "chat/reply_parser.h"

#include <ranges>
#include <utility>

namespace spillway {

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt, const ReplyRules& rules,
                         std::vector<std::string> stops, EventSink sink)
    : tokenizer_(tokenizer),
      markup_(prompt.markup),
      tools_(callable_tools(rules)),
      text_is_json_(rules.schema.has_value()),
      stops_(std::move(stops)),
      sink_(std::move(sink)) {
  if (tools_.empty()) markup_.calls = nullptr;
  if (markup_.ends_in_reasoning(prompt.tokens, tokenizer)) enter(Part::kReasoning);
  // The line breaks of reasoning that the prompt has begun are not layout.
  for (const Token token : std::views::reverse(prompt.tokens)) {
    if (!after_marker_ || tokenizer.is_control(token)) break;
    after_marker_ = tokenizer.bytes(token).find_first_not_of('\n') == std::string_view::npos;
  }
}

void ReplyParser::push(Token token) {
  const auto& markers = markup_.reasoning;
  const auto marker = markup_.calls ? markup_.calls->markers().symbol(token) : std::nullopt;
  if (markers && part_ == Part::kStart && token == markers->open) {
    held_space_.clear();
    enter(Part::kReasoning);
  } else if (markers && part_ == Part::kReasoning && token == markers->close) {
    enter(Part::kText);
  } else {
    add(marker ? characters_.flush() + *marker : characters_.push(tokenizer_.bytes(token)));
  }
}

void ReplyParser::finish(bool ended_turn) {
  add(characters_.flush());
  if (trailing_) {
    const bool counts = ended_turn && trailing_->complete();
    const std::string held = trailing_->held();
    trailing_.reset();
    if (counts) {
      add_text_and_calls(held);
    } else {
      add_reasoning(held);
    }
  }
  if (reader_) {
    reader_->finish(unread_, ended_turn);
    // Markup that a limit cut off before the tool's name is no part of the answer.
    if (!ended_turn && markup_.calls->begins_block(unread_)) unread_.clear();
  }
  reader_.reset();
  add_text(std::exchange(unread_, {}));
  emit(Event::Kind::kText, stops_.push(std::exchange(held_space_, {})));
  emit(Event::Kind::kText, stops_.flush());
}

void ReplyParser::enter(Part part) {
  finish(false);
  part_ = part;
  after_marker_ = true;
  if (part == Part::kReasoning && markup_.calls) trailing_.emplace(*markup_.calls, tools_);
}

void ReplyParser::add(std::string symbols) {
  if (after_marker_) symbols.erase(0, symbols.find_first_not_of('\n'));
  if (symbols.empty()) return;
  after_marker_ = false;

  if (part_ == Part::kReasoning) {
    add_reasoning(trailing_ ? trailing_->push(symbols) : symbols);
    return;
  }
  if (symbols.find_first_not_of(" \n") != std::string::npos) part_ = Part::kText;
  if (markup_.calls) {
    add_text_and_calls(symbols);
  } else {
    emit(Event::Kind::kText, stops_.push(symbols));
  }
}

void ReplyParser::add_reasoning(std::string_view symbols) {
  held_breaks_ += spell(symbols);
  const size_t end = held_breaks_.find_last_not_of('\n') + 1;  // npos wraps to 0
  emit(Event::Kind::kReasoning, take_front(held_breaks_, end));
}

void ReplyParser::add_text_and_calls(std::string_view symbols) {
  const CallSyntax& syntax = *markup_.calls;
  unread_ += symbols;
  for (;;) {
    if (!reader_) {
      const std::optional<size_t> bare = find_bare_opening();
      add_text(take_front(unread_, bare.value_or(syntax.find_opening(unread_))));
      // An opening within JSON is part of a string.
      if (text_is_json_ && has_text_) add_text(std::exchange(unread_, {}));
      if (stops_.stopped() || !(bare || syntax.begins_block(unread_))) return;
      block_has_call_ = false;
      reader_ = syntax.reader(tools_, [this](const Event& event) { on_call_event(event); });
    }
    if (reader_->read(unread_) == CallReader::Status::kUnfinished) return;
    reader_.reset();
    if (!block_has_call_) add_text(take_front(unread_, 1));
  }
}

std::optional<size_t> ReplyParser::find_bare_opening() const {
  const size_t first = unread_.find_first_not_of(kWhiteSpace);
  if (has_text_ || first == std::string::npos) return std::nullopt;
  return unread_[first] == markup_.calls->bare_opening() ? std::optional(first) : std::nullopt;
}

void ReplyParser::add_text(std::string_view symbols) {
  held_space_ += spell(symbols);
  if (after_call_) held_space_.erase(0, held_space_.find_first_not_of(kWhiteSpace));
  const size_t end = held_space_.find_last_not_of(kWhiteSpace) + 1;
  if (end == 0) return;
  has_text_ = true;
  after_call_ = false;
  emit(Event::Kind::kText, stops_.push(take_front(held_space_, end)));
}

void ReplyParser::on_call_event(const Event& event) {
  if (event.kind == Event::Kind::kCall) {
    held_space_.clear();
    emit(Event::Kind::kText, stops_.flush());
    after_call_ = true;
    block_has_call_ = true;
  }
  sink_(event);
}

std::string ReplyParser::spell(std::string_view symbols) const {
  return markup_.calls ? markup_.calls->markers().spell(symbols) : std::string(symbols);
}

void ReplyParser::emit(Event::Kind kind, std::string text) {
  if (!text.empty()) sink_({kind, std::move(text)});
}

}  // namespace spillway
