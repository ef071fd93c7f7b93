#include "api/json_text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "base/json_builder.h"
#include "chat/chat_request.h"
#include "text/tokenizer/unicode.h"

namespace spillway::api {
namespace {

constexpr size_t kEscapeSize = 6;  // \uXXXX

// Whether `text` starts with the escape of one of the 1,024 surrogates from `first` on.
bool starts_with_surrogate(std::string_view text, uint32_t first) {
  if (text.size() < kEscapeSize || !text.starts_with("\\u")) return false;
  uint32_t code = 0;
  std::from_chars(&text[2], &text[2] + 4, code, 16);
  return code >= first && code < first + 0x400;
}

// Reads a text as if each lone surrogate's escape were U+FFFD's, without copying it.
class MendingIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  explicit MendingIterator(std::string_view text) : rest_(text) {}

  char operator*() const { return (escape_.empty() ? rest_ : escape_).front(); }
  bool operator==(const MendingIterator& other) const { return rest_.size() == other.rest_.size(); }

  MendingIterator& operator++() {
    rest_.remove_prefix(1);
    if (!escape_.empty()) escape_.remove_prefix(1);
    if (escape_.empty() && rest_.starts_with('\\')) escape_ = next_escape();
    return *this;
  }

 private:
  std::string_view next_escape() const {
    const bool is_high = starts_with_surrogate(rest_, 0xD800);
    if (is_high && starts_with_surrogate(rest_.substr(kEscapeSize), 0xDC00)) {
      return rest_.substr(0, 2 * kEscapeSize);
    }
    return is_high || starts_with_surrogate(rest_, 0xDC00) ? "\\ufffd" : rest_.substr(0, 2);
  }

  std::string_view rest_;
  std::string_view escape_;  // stands for as many bytes at the start of `rest_`
};

// As far as the text is JSON, and within the limits.
JsonBuilder build(std::string_view text) {
  JsonBuilder builder({.depth = kMaxDepth, .values = kMaxValues, .keys = kMaxKeys});
  Json::sax_parse(MendingIterator(text), MendingIterator({}), &builder);
  return builder;
}

void check_limits(const JsonBuilder& builder, std::string_view subject) {
  if (builder.fault() == JsonBuilder::Fault::kPastLimit) {
    throw BadRequest("{} {}", subject, builder.excess());
  }
}

}  // namespace

Json parse_body(std::string_view text, std::string_view subject) {
  if (const size_t byte = find_invalid_utf8(text); byte != std::string_view::npos) {
    throw BadRequest("{} is not valid UTF-8 at byte {}", subject, byte);
  }
  JsonBuilder builder = build(text);
  check_limits(builder, subject);
  if (builder.fault() != JsonBuilder::Fault::kNone) {
    throw BadRequest("{} is not valid JSON at byte {}", subject, builder.bad_byte());
  }
  Json body = builder.take();
  if (!body.is_object()) throw BadRequest("{} must be a JSON object", subject);
  return body;
}

Json parse_prefix(std::string_view text) { return build(text).take(); }

size_t count_values(std::string_view text, std::string_view subject) {
  const JsonBuilder builder = build(text);
  check_limits(builder, subject);
  return builder.values();
}

// The lexer holds a string twice, and one of the two twice while it grows.
size_t parsing_bytes(size_t text_size) {
  return 3 * text_size + std::min(text_size / 2, kMaxValues) * JsonSize::kBytesPerValue;
}

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string dump_with(const Json& object, std::string_view key, std::string_view value) {
  std::string text = dump(object);
  text.pop_back();
  text.reserve(text.size() + key.size() + value.size() + 5);
  text.append(",\"").append(key).append("\":").append(value).push_back('}');
  return text;
}

}  // namespace spillway::api
