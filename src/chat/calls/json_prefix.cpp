#include "chat/calls/json_prefix.h"

#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "chat/calls/markup.h"

namespace spillway {
namespace {

constexpr std::string_view kWordBytes = "0123456789+-.Eaeflnrstu";

bool is_in(std::string_view set, char byte) { return set.find(byte) != std::string_view::npos; }

}  // namespace

bool JsonPrefix::push(char byte) {
  if (!step(byte)) return false;
  if (at_rest()) rested_in_string_ = expect_ == Expect::kCharacter;
  return true;
}

bool JsonPrefix::at_rest() const {
  return expect_ == Expect::kFirstValue || expect_ == Expect::kFirstKey ||
         expect_ == Expect::kSeparator || (expect_ == Expect::kCharacter && !in_key_);
}

std::string JsonPrefix::closing() const {
  return (rested_in_string_ ? "\"" : "") + std::string(closers_.rbegin(), closers_.rend());
}

bool JsonPrefix::step(char byte) {
  if (expect_ == Expect::kCharacter || expect_ == Expect::kEscape || expect_ == Expect::kHexDigit) {
    return step_in_string(byte);
  }
  if (expect_ == Expect::kWord) {
    if (is_in(kWordBytes, byte)) {
      word_ += byte;
      return true;
    }
    if (!Json::accept(std::exchange(word_, {}))) return false;
    expect_ = Expect::kSeparator;
  }
  return is_in(kWhiteSpace, byte) || step_between_values(byte);
}

bool JsonPrefix::step_in_string(char byte) {
  if (expect_ == Expect::kEscape) {
    expect_ = byte == 'u' ? Expect::kHexDigit : Expect::kCharacter;
    return is_in(R"("\/bfnrtu)", byte);
  }
  if (expect_ == Expect::kHexDigit) {
    hex_digits_ = (hex_digits_ + 1) % 4;
    if (hex_digits_ == 0) expect_ = Expect::kCharacter;
    return is_in("0123456789abcdefABCDEF", byte);
  }
  if (byte == '\\') expect_ = Expect::kEscape;
  if (byte == '"') expect_ = std::exchange(in_key_, false) ? Expect::kColon : Expect::kSeparator;
  return static_cast<uint8_t>(byte) >= ' ';
}

bool JsonPrefix::step_between_values(char byte) {
  if (at_rest() && closers_.ends_with(byte)) {
    closers_.pop_back();
    expect_ = Expect::kSeparator;
    return true;
  }
  switch (expect_) {
    case Expect::kKey:
    case Expect::kFirstKey:
      in_key_ = true;
      expect_ = Expect::kCharacter;
      return byte == '"';
    case Expect::kColon:
      expect_ = Expect::kValue;
      return byte == ':';
    case Expect::kSeparator:
      expect_ = closers_.ends_with('}') ? Expect::kKey : Expect::kValue;
      return byte == ',' && !closers_.empty();
    default:
      return begin_value(byte);
  }
}

bool JsonPrefix::begin_value(char byte) {
  if (byte == '{' || byte == '[') {
    if (closers_.size() + 1 >= kMaxJsonDepth) return false;
    closers_ += byte == '{' ? '}' : ']';
    expect_ = byte == '{' ? Expect::kFirstKey : Expect::kFirstValue;
    return true;
  }
  if (byte == '"') {
    expect_ = Expect::kCharacter;
    return true;
  }
  word_ = byte;
  expect_ = Expect::kWord;
  return is_in(kWordBytes, byte);
}

}  // namespace spillway
