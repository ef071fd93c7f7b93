#pragma once

#include <cstdint>
#include <string>

namespace spillway {

// Follows the text of one JSON value, byte by byte.
class JsonPrefix {
 public:
  // False if `byte` cannot come next, after which only closing() has a meaning. A number or a
  // keyword is judged by the byte after it.
  bool push(char byte);

  bool complete() const { return expect_ == Expect::kSeparator && closers_.empty(); }
  // Whether the text so far only lacks closing().
  bool at_rest() const;
  // What completes the text up to where it was last at rest.
  std::string closing() const;

 private:
  enum class Expect : uint8_t {
    kValue,
    kFirstValue,
    kKey,
    kFirstKey,
    kColon,
    kSeparator,
    kCharacter,
    kEscape,
    kHexDigit,
    kWord
  };

  bool step(char byte);
  bool step_in_string(char byte);
  bool step_between_values(char byte);
  bool begin_value(char byte);

  Expect expect_ = Expect::kValue;
  std::string closers_;  // outermost first
  std::string word_;
  int hex_digits_ = 0;
  bool in_key_ = false;
  bool rested_in_string_ = false;
};

}  // namespace spillway
