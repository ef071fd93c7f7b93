#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"

namespace spillway::jinja {

// The parsers' place in the source. A `word` is a symbol or a name.
class TokenStream {
 public:
  // One level of the parsers' recursion, while it lives.
  class Level {
   public:
    explicit Level(TokenStream& tokens) : tokens_(tokens) {
      if (tokens.nesting_ == kMaxNesting) {
        tokens.fail(fmt::format("the source nests more than {} deep", kMaxNesting));
      }
      ++tokens.nesting_;
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --tokens_.nesting_; }

   private:
    TokenStream& tokens_;
  };

  explicit TokenStream(std::string_view source) : tokens_(tokenize(source)) {}

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }

  const Token& next() {
    const Token& token = peek();
    ++position_;
    return token;
  }

  bool at(Token::Kind kind) const { return peek().kind == kind; }

  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::kSymbol || token.kind == Token::Kind::kName) &&
           token.text == word;
  }

  bool accept(std::string_view word) {
    if (!at(word)) return false;
    next();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) fail_expected(fmt::format("'{}'", word));
  }

  std::string_view expect_name() {
    if (!at(Token::Kind::kName)) fail_expected("a name");
    return next().text;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw Error("line {}: {}", peek().line, cause);
  }

  [[noreturn]] void fail_expected(std::string_view what) const {
    if (at(Token::Kind::kEnd)) fail(fmt::format("expected {}, found the end", what));
    fail(fmt::format("expected {}, found '{:.40}'", what, peek().text));
  }

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
  size_t nesting_ = 0;
};

}  // namespace spillway::jinja
