#include "chat/replay.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <string>

#include "chat/calls/call_syntax.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {
namespace {

std::string without_blanks(std::string_view bytes) {
  std::string text(bytes);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; });
  return text;
}

// How many of the last of `rendered` say what `generated` does, blanks aside.
std::optional<size_t> tokens_that_spell(std::span<const Token> rendered,
                                        std::span<const Token> generated,
                                        const Tokenizer& tokenizer) {
  Utf8Stream characters;  // as the client was sent them
  std::string rest;
  for (const Token token : generated)
    rest += without_blanks(characters.push(tokenizer.bytes(token)));
  for (size_t count = 1; count <= rendered.size(); ++count) {
    const std::string text = without_blanks(tokenizer.bytes(rendered[rendered.size() - count]));
    if (!rest.ends_with(text)) break;
    rest.resize(rest.size() - text.size());
    if (rest.empty()) return count;
  }
  return std::nullopt;
}

// After `kept` of the template's tokens come the record's, from `own` on.
struct Splice {
  size_t kept = 0;
  size_t own = 0;
};

// `rendered` ends with the reply, before its stop token.
Splice find_splice(const ChatModel& model, const CallMemory::Record& record,
                   std::span<const Token> rendered) {
  const CallSyntax& syntax = *model.markup().calls;
  const std::span<const Token> own = record.tokens;
  // Such a call is the whole reply, however it is spelt. A record begins with the reply's header.
  if (syntax.bare_opening() && !own.empty() && model.tokenizer().is_control(own.front())) {
    const auto header = std::ranges::find(std::views::reverse(rendered), own.front());
    if (header != rendered.rend()) return {static_cast<size_t>(rendered.rend() - header) - 1, 0};
  }
  Splice splice{rendered.size(), own.size()};
  if (record.calls_begin) {
    const auto open = std::ranges::find(rendered, syntax.open_token());
    if (open == rendered.end()) return splice;
    splice = {static_cast<size_t>(open - rendered.begin()), *record.calls_begin};
  }
  const auto lead =
      tokens_that_spell(rendered.first(splice.kept), own.first(splice.own), model.tokenizer());
  return lead ? Splice{splice.kept - *lead, 0} : splice;
}

}  // namespace

void replay(const ChatModel& model, const CallMemory::Record& record, const PromptMap& map,
            size_t index, TokenizedText& prompt) {
  const auto at = [&](auto& items, size_t place) {
    return items.begin() + static_cast<ptrdiff_t>(place);
  };
  // The record may come from a file.
  const auto is_unknown = [&](Token token) {
    return std::cmp_greater_equal(token, model.tokenizer().size());
  };
  if (std::ranges::any_of(record.tokens, is_unknown)) return;
  std::vector<Token>& tokens = prompt.tokens;
  const size_t end = map.message_ends[index];
  size_t begin = map.message_ends[index - 1];
  // The tools, with an example of a call, may stand after the message before.
  for (const size_t preamble : map.preamble_ends) {
    if (preamble <= end) begin = std::max(begin, preamble);
  }
  const auto first = at(tokens, prompt.tokens_before(begin));
  // Where the next role ends a turn, not every role is a stop token.
  const auto next = std::ranges::upper_bound(map.message_ends, end);
  const auto last =
      next == map.message_ends.end() ? tokens.end() : at(tokens, prompt.tokens_before(*next));
  const auto stop =
      std::ranges::find_first_of(std::ranges::subrange(at(tokens, prompt.tokens_before(end)), last),
                                 model.config().stop_tokens);
  if (stop == last) return;

  const auto [kept, own] = find_splice(model, record, {first, stop});
  const auto cut = first + static_cast<ptrdiff_t>(kept);
  const size_t from = cut - tokens.begin();
  const size_t to = stop - tokens.begin();
  // They count as the message's content, whose end later messages are found from.
  const size_t last_byte = from == 0 ? end : std::max(end, prompt.ends[from - 1]);
  prompt.ends.insert(prompt.ends.erase(at(prompt.ends, from), at(prompt.ends, to)),
                     record.tokens.size() - own, last_byte);
  tokens.insert(tokens.erase(cut, stop), at(record.tokens, own), record.tokens.end());
}

}  // namespace spillway
