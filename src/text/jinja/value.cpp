#include "text/jinja/value.h"

#include <array>

#include "base/error.h"

namespace spillway::jinja {

int64_t List::position(size_t index) const {
  // The position fits, but in a range that spans all integers the product alone may not.
  return static_cast<int64_t>(static_cast<uint64_t>(first) + index * static_cast<uint64_t>(stride));
}

Value List::operator[](size_t index) const {
  return store ? (*store)[static_cast<size_t>(position(index))] : Value{position(index)};
}

std::optional<int64_t> as_integer(const Value& value) {
  if (const auto* integer = value.get<int64_t>()) return *integer;
  if (const auto* flag = value.get<bool>()) return *flag ? 1 : 0;
  return std::nullopt;
}

std::optional<double> as_number(const Value& value) {
  if (const auto integer = as_integer(value)) return static_cast<double>(*integer);
  if (const auto* huge = value.get<Huge>()) return static_cast<double>(huge->value);
  if (const auto* number = value.get<double>()) return *number;
  return std::nullopt;
}

bool is_true(const Value& value) {
  if (const auto number = as_number(value)) return *number != 0;
  if (const auto* text = value.get<Text>()) return !text->empty();
  if (const auto* list = value.get<List>()) {
    return list->size > 0 || list->kind == List::Kind::kGenerator;
  }
  if (const Dict* dict = value.dict()) return !dict->empty();
  return !value.is<Undefined>() && !value.is<None>();
}

Origin origin_of(const Value& value) {
  const auto* text = value.get<Text>();
  return text ? combine(text->origin(), value.origin) : value.origin;
}

std::string_view type_name(const Value& value) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"an undefined value", "none", "a boolean", "an integer", "a huge integer", "a float",
       "a string", "a list", "a dict", "a namespace", "a function", "a macro", "a loop"});
  static_assert(kNames.size() == std::variant_size_v<decltype(value.data)>);
  return kNames[value.data.index()];
}

void expect_defined(const Value& value) {
  const auto* undefined = value.get<Undefined>();
  if (!undefined) return;
  if (undefined->name.empty()) throw Error("a value is undefined");
  throw Error("'{:.100}' is undefined", undefined->name.view());
}

Text expect_text(const Value& value) {
  if (const auto* text = value.get<Text>()) return *text;
  fail_type("a string", value);
}

int64_t expect_integer(const Value& value) {
  if (const auto integer = as_integer(value)) return *integer;
  fail_type("an integer", value);
}

double expect_number(const Value& value) {
  if (const auto number = as_number(value)) return *number;
  fail_type("a number", value);
}

void fail_type(std::string_view expected, const Value& found) {
  expect_defined(found);
  throw Error("expected {}, found {}", expected, type_name(found));
}

}  // namespace spillway::jinja
