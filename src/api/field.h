#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace spillway::api {

// A place in a request's body, which must outlive it. Null counts as absent. A value of the wrong
// type throws a BadRequest that names the place, such as "messages[2].content".
class Field {
 public:
  explicit Field(Json& body) : Field(body, &body, body, {}) {}

  // Absent if this is. `key` must outlive the result.
  Field operator[](std::string_view key) const;
  // The first of these members that is present, or else the last.
  Field first_of(std::initializer_list<std::string_view> keys) const;
  // None if absent.
  std::vector<Field> items() const;

  explicit operator bool() const { return value_ != nullptr; }
  bool is_text() const { return value_ != nullptr && value_->is_string(); }
  bool is_list() const { return value_ != nullptr && value_->is_array(); }
  bool is_object() const { return value_ != nullptr && value_->is_object(); }

  // These throw if it is absent.
  Field required() const;
  const Json& json() const { return *required().value_; }
  std::string_view text() const;
  // And these move the value out of the body, so that long ones are held once.
  std::string take_text() const;
  Json take_object() const;

  std::string_view text_or(std::string_view fallback) const { return value_ ? text() : fallback; }
  std::optional<bool> flag() const;
  std::optional<float> number() const;
  // One beyond the type's range is clamped.
  std::optional<int64_t> integer() const;
  std::optional<size_t> count() const;

  template <typename Meaning>
  std::optional<Meaning> one_of(
      std::initializer_list<std::pair<std::string_view, Meaning>> choices) const {
    if (!value_) return std::nullopt;
    std::string names;
    for (const auto& [name, meaning] : choices) {
      if (name == text()) return meaning;
      names.append(names.empty() ? "" : ", ").append(name);
    }
    reject("must be one of " + names);
  }

  // `problem` follows the place's name in the message.
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  Field(const Json& body, Json* value, const Json& anchor, std::string_view missing_key)
      : body_(&body), value_(value), anchor_(&anchor), missing_key_(missing_key) {}

  const Json* body_;
  Json* value_;
  // The name is found only when it is needed, by searching the body for the anchor: the value, or
  // the object that lacks it.
  const Json* anchor_;
  std::string_view missing_key_;
};

}  // namespace spillway::api
