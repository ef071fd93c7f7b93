#include "api/field.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "chat/chat_request.h"

namespace spillway::api {
namespace {

// Such as ".messages[2]".
std::optional<std::string> path_to(const Json& target, const Json& from) {
  if (&from == &target) return "";
  if (!from.is_structured()) return std::nullopt;
  for (const auto& child : from.items()) {
    if (const auto rest = path_to(target, child.value())) {
      return (from.is_object() ? "." + child.key() : "[" + child.key() + "]") + *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

Field Field::operator[](std::string_view key) const {
  if (!value_) return *this;
  if (!is_object()) reject("must be an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return {*body_, nullptr, *value_, key};
  return {*body_, &*found, *found, {}};
}

Field Field::first_of(std::initializer_list<std::string_view> keys) const {
  const auto is_present = [this](std::string_view key) { return static_cast<bool>((*this)[key]); };
  return (*this)[*std::find_if(keys.begin(), keys.end() - 1, is_present)];
}

std::vector<Field> Field::items() const {
  if (!value_) return {};
  if (!is_list()) reject("must be an array");
  std::vector<Field> items;
  items.reserve(value_->size());
  for (Json& item : *value_) items.push_back({*body_, &item, item, {}});
  return items;
}

Field Field::required() const {
  if (!value_) reject("is required");
  return *this;
}

std::string_view Field::text() const {
  if (!json().is_string()) reject("must be a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::take_text() const {
  if (!json().is_string()) reject("must be a string");
  return std::move(value_->get_ref<std::string&>());
}

Json Field::take_object() const {
  if (!json().is_object()) reject("must be an object");
  return std::move(*value_);
}

std::optional<bool> Field::flag() const {
  if (!value_) return std::nullopt;
  if (!value_->is_boolean()) reject("must be true or false");
  return value_->get<bool>();
}

std::optional<float> Field::number() const {
  if (!value_) return std::nullopt;
  if (!value_->is_number()) reject("must be a number");
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value_->get<double>(), -kLargest, kLargest));
}

std::optional<int64_t> Field::integer() const {
  if (!value_) return std::nullopt;
  if (!value_->is_number() || std::trunc(value_->get<double>()) != value_->get<double>()) {
    reject("must be an integer");
  }
  constexpr double kLargest = 0x1p62;
  const double value = value_->get<double>();
  if (std::abs(value) < kLargest) return value_->get<int64_t>();
  return static_cast<int64_t>(std::copysign(kLargest, value));
}

std::optional<size_t> Field::count() const {
  const std::optional<int64_t> value = integer();
  if (!value) return std::nullopt;
  if (*value < 0) reject("must not be negative");
  return static_cast<size_t>(*value);
}

void Field::reject(std::string_view problem) const {
  std::string path = path_to(*anchor_, *body_).value_or("");
  if (!missing_key_.empty()) path.append(".").append(missing_key_);
  throw BadRequest("{} {}", path.empty() ? "the body" : path.substr(1), problem);
}

}  // namespace spillway::api
