#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

// Calls are read and constrained as *symbols*: UTF-8 in which each marker token is one of the bytes
// that UTF-8 never uses. So no run of ordinary tokens can pass for a marker.
namespace spillway {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

inline constexpr uint8_t kFirstMarker = grammar::kFirstReserved;
inline constexpr uint8_t kLastMarker = 0xFD;
// Only constraints tell these from text: a control token that a string may quote, and any other.
inline constexpr uint8_t kOtherControl = 0xFE;
inline constexpr uint8_t kOtherSpecial = 0xFF;

// The marker tokens of one syntax.
class MarkerSet {
 public:
  // The symbols for `text`: a marker if the tokenizer has that control token, or else `text`.
  std::string add(const Tokenizer& tokenizer, std::string_view text);

  std::optional<char> symbol(Token token) const;
  // Set if `symbols` is one marker.
  std::optional<Token> token(std::string_view symbols) const;
  // With each marker as its text.
  std::string spell(std::string_view symbols) const;

 private:
  struct Marker {
    Token token = 0;
    std::string text;
  };

  std::vector<Marker> markers_;
};

struct Match {
  enum class Kind : uint8_t { kNo, kTooSoon, kYes };

  Kind kind = Kind::kNo;
  size_t size = 0;  // for kYes

  bool found() const { return kind == Kind::kYes; }
  bool ruled_out() const { return kind == Kind::kNo; }
};

// Whether `input` begins with `pieces`, each after any white space.
Match match(std::string_view input, std::initializer_list<std::string_view> pieces);

// Where `wanted` first begins in `input`, or may once more has come. Otherwise input's size.
size_t find_start(std::string_view input, std::string_view wanted);

// Removes the first `size` bytes of `text`, and returns them.
std::string take_front(std::string& text, size_t size);

// As a JSON string.
std::string json_quoted(std::string_view text);

}  // namespace spillway
