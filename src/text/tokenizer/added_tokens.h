#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/token.h"

namespace spillway {

// A token that is found by its text, before any splitting or merging.
struct AddedToken {
  Token id = 0;
  std::string text;  // valid UTF-8
  bool special = false;
  bool normalized = false;   // looked for in the normalised text, after all the others
  bool single_word = false;  // only with no word character on either side
  bool lstrip = false;       // swallows the white space before it
  bool rstrip = false;       // and after it

  // Whether only a chat template may write it: it is special, or it is markup, which opens with
  // punctuation or a symbol and holds a name. So <think>, [gMASK] and ｜DSML｜ are control tokens,
  // and words, emoji and runs of spaces are not.
  bool is_control() const;
};

// Cuts text at added tokens, taking the leftmost and then the longest.
class AddedTokenMatcher {
 public:
  // An added token, or plain text between two.
  struct Segment {
    size_t begin = 0;
    size_t end = 0;
    std::optional<Token> token;
  };
  // Whether a token may stand for the bytes [begin, end).
  using Filter = std::function<bool(Token token, size_t begin, size_t end)>;

  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  void split(std::string_view text, const Filter& allowed, FunctionRef<void(Segment)> take) const;

 private:
  const AddedToken* longest_at(std::string_view text, size_t begin, const Filter& allowed) const;

  std::vector<AddedToken> tokens_;  // sorted by text
  std::bitset<256> first_bytes_;
};

}  // namespace spillway
