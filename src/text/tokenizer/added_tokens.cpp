#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace spillway {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

size_t skip_space_backward(std::string_view text, size_t offset, size_t limit) {
  while (offset > limit) {
    const Character character = last_character(text.substr(0, offset));
    if (!is_white_space(character.code)) break;
    offset -= character.size;
  }
  return offset;
}

size_t skip_space_forward(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const Character character = first_character(text.substr(offset));
    if (!is_white_space(character.code)) break;
    offset += character.size;
  }
  return offset;
}

}  // namespace

bool AddedToken::is_control() const {
  if (special) return true;
  if (text.empty() || !is_punctuation_or_symbol(first_character(text).code)) return false;
  for (std::string_view rest = text; !rest.empty();) {
    const Character character = first_character(rest);
    if (is_letter_or_digit(character.code)) return true;
    rest.remove_prefix(character.size);
  }
  return false;
}

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<uint8_t>(token.text[0]));
}

const AddedToken* AddedTokenMatcher::longest_at(std::string_view text, size_t begin,
                                                const Filter& allowed) const {
  if (!first_bytes_[static_cast<uint8_t>(text[begin])]) return nullptr;

  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // they agree with text[begin, end) and go on
  for (size_t end = begin; end < text.size() && !candidates.empty();) {
    const auto next_byte = [index = end - begin](const AddedToken& token) {
      return static_cast<uint8_t>(token.text[index]);
    };
    candidates =
        std::ranges::equal_range(candidates, static_cast<uint8_t>(text[end]), {}, next_byte);
    ++end;
    while (!candidates.empty() && candidates.front().text.size() == end - begin) {
      if (allowed(candidates.front().id, begin, end)) longest = &candidates.front();
      candidates = candidates.subspan(1);
    }
  }
  return longest;
}

void AddedTokenMatcher::split(std::string_view text, const Filter& allowed,
                              FunctionRef<void(Segment)> take) const {
  size_t done = 0;
  for (size_t next = 0; next < text.size();) {
    const AddedToken* token = longest_at(text, next, allowed);
    if (token == nullptr) {
      ++next;
      continue;
    }
    // As in `tokenizers`, the search resumes just past the token's text, whatever the flags do.
    size_t begin = next;
    next += token->text.size();
    if (token->single_word && touches_word(text.substr(0, begin), text.substr(next))) continue;
    if (token->lstrip) begin = skip_space_backward(text, begin, done);
    if (done < begin) take({done, begin, std::nullopt});
    done = token->rstrip ? skip_space_forward(text, std::max(next, done)) : next;
    take({begin, done, token->id});
  }
  if (done < text.size()) take({done, text.size(), std::nullopt});
}

}  // namespace spillway
