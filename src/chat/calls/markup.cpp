#include "chat/calls/markup.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace spillway {

std::string MarkerSet::add(const Tokenizer& tokenizer, std::string_view text) {
  const std::optional<Token> found = tokenizer.find(text);
  if (!found || !tokenizer.is_control(*found)) return std::string(text);
  const size_t byte = kFirstMarker + markers_.size();
  require(byte <= kLastMarker, "a syntax has few markers");
  markers_.push_back({*found, std::string(text)});
  return {static_cast<char>(byte)};
}

std::optional<char> MarkerSet::symbol(Token token) const {
  const auto found = std::ranges::find(markers_, token, &Marker::token);
  if (found == markers_.end()) return std::nullopt;
  return static_cast<char>(kFirstMarker + (found - markers_.begin()));
}

std::optional<Token> MarkerSet::token(std::string_view symbols) const {
  if (symbols.size() != 1 || static_cast<uint8_t>(symbols[0]) < kFirstMarker) return std::nullopt;
  return markers_.at(static_cast<uint8_t>(symbols[0]) - kFirstMarker).token;
}

std::string MarkerSet::spell(std::string_view symbols) const {
  std::string text;
  for (const char symbol : symbols) {
    if (const auto byte = static_cast<uint8_t>(symbol); byte >= kFirstMarker) {
      text += markers_.at(byte - kFirstMarker).text;
    } else {
      text += symbol;
    }
  }
  return text;
}

Match match(std::string_view input, std::initializer_list<std::string_view> pieces) {
  std::string_view rest = input;
  for (const std::string_view piece : pieces) {
    rest.remove_prefix(std::min(rest.find_first_not_of(kWhiteSpace), rest.size()));
    if (!rest.starts_with(piece)) {
      return {piece.starts_with(rest) ? Match::Kind::kTooSoon : Match::Kind::kNo};
    }
    rest.remove_prefix(piece.size());
  }
  return {Match::Kind::kYes, input.size() - rest.size()};
}

size_t find_start(std::string_view input, std::string_view wanted) {
  size_t at = 0;
  while (at < input.size() && !wanted.starts_with(input.substr(at, wanted.size()))) ++at;
  return at;
}

std::string take_front(std::string& text, size_t size) {
  std::string front = text.substr(0, size);
  text.erase(0, size);
  return front;
}

std::string json_quoted(std::string_view text) { return Json(text).dump(); }

}  // namespace spillway
