#include "server/api/json_text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "chat/request.h"
#include "text/tokenizer/unicode.h"

namespace spillway::server {
namespace {

constexpr size_t kBytesPerValue = 112;  // a member of an object, and its string's own block
constexpr size_t kEscapeSize = 6;       // \uXXXX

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

// The library's own builder copies an ordered object's values whenever that grows. This moves them.
class Builder final : public Json::json_sax_t {
 public:
  // False if it stopped early.
  bool read(std::string_view text) {
    return Json::sax_parse(MendingIterator(text), MendingIterator({}), this);
  }
  const std::string& problem() const { return problem_; }
  bool is_past_limit() const { return is_past_limit_; }
  size_t values() const { return values_; }

  Json take() {
    while (!open_.empty()) close();
    return std::move(root_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(fitted(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(Json::object()); }
  bool start_array(size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().key = fitted(name);
    return open_.back().members.size() < kMaxKeys ||
           refuse(fmt::format("has an object with more than {} keys", kMaxKeys));
  }

  bool parse_error(size_t byte, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    problem_ = fmt::format("is not valid JSON at byte {}", byte);
    return false;
  }

 private:
  struct Container {
    Json value;
    std::vector<std::pair<std::string, Json>> members;
    std::string key;  // of the next member
  };

  // The lexer's buffer has room to spare, which costs nothing only where pages are left untouched.
  static std::string fitted(std::string& buffer) {
    constexpr size_t kMappedSize = size_t{4} << 20;
    return buffer.size() < kMappedSize ? std::string(buffer) : std::move(buffer);
  }

  bool refuse(std::string problem) {
    problem_ = std::move(problem);
    is_past_limit_ = true;
    return false;
  }

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.value.is_array()) {
      parent.value.push_back(std::move(value));
    } else {
      parent.members.emplace_back(std::move(parent.key), std::move(value));
    }
    return ++values_ <= kMaxValues || refuse(fmt::format("has more than {} values", kMaxValues));
  }

  bool open(Json empty) {
    if (open_.size() == kMaxDepth) {
      return refuse(fmt::format("nests more than {} levels deep", kMaxDepth));
    }
    open_.push_back({.value = std::move(empty)});
    return true;
  }

  bool close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    if (closed.value.is_object()) {
      auto& object = closed.value.get_ref<Json::object_t&>();
      object.reserve(closed.members.size());
      for (auto& [name, value] : closed.members) object[name] = std::move(value);
    }
    return add(std::move(closed.value));
  }

  Json root_ = nullptr;
  std::vector<Container> open_;
  size_t values_ = 0;
  std::string problem_;
  bool is_past_limit_ = false;
};

}  // namespace

Json parse_body(std::string_view text, std::string_view subject) {
  if (const size_t byte = find_invalid_utf8(text); byte != std::string_view::npos) {
    throw BadRequest("{} is not valid UTF-8 at byte {}", subject, byte);
  }
  Builder builder;
  if (!builder.read(text)) throw BadRequest("{} {}", subject, builder.problem());
  Json body = builder.take();
  if (!body.is_object()) throw BadRequest("{} must be a JSON object", subject);
  return body;
}

Json parse_prefix(std::string_view text) {
  Builder builder;
  builder.read(text);
  return builder.take();
}

size_t count_values(std::string_view text, std::string_view subject) {
  Builder builder;
  builder.read(text);
  if (builder.is_past_limit()) throw BadRequest("{} {}", subject, builder.problem());
  return builder.values();
}

// The lexer holds a string twice, and one of the two twice while it grows.
size_t parsing_bytes(size_t text_size) {
  return 3 * text_size + std::min(text_size / 2, kMaxValues) * kBytesPerValue;
}

size_t JsonSize::held_bytes() const { return values * kBytesPerValue + text_bytes; }

JsonSize measure(const Json& value) {
  JsonSize size{.values = 1};
  if (value.is_string()) size.text_bytes = value.get_ref<const std::string&>().size();
  if (!value.is_structured()) return size;
  for (auto member = value.begin(); member != value.end(); ++member) {
    const JsonSize inner = measure(*member);
    size.values += inner.values;
    size.text_bytes += inner.text_bytes + (value.is_object() ? member.key().size() : 0);
  }
  return size;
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

}  // namespace spillway::server
