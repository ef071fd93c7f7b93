#include "models/config.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace spillway {
namespace {

const Json* follow(const Json* value, std::string_view path) {
  while (value->is_object()) {
    const size_t slash = path.find('/');
    const auto child = value->find(path.substr(0, slash));
    if (child == value->end() || child->is_null()) break;
    value = &*child;
    if (slash == std::string_view::npos) return value;
    path.remove_prefix(slash + 1);
  }
  return nullptr;
}

// For words that quote the file, which must not break the line or drive the terminal.
std::string one_line(std::string_view words) {
  std::string line = fmt::format("{:.300}", words);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  return line;
}

}  // namespace

Config::Config(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {
  const char* key = is_gguf() ? "general.architecture" : "model_type";
  const Json* family = follow(&checkpoint.config(), key);
  check(family != nullptr && family->is_string(), fmt::format("{} is missing", key));
  family_ = family->get<std::string>();
}

const Json* Config::find(const Name& key) const {
  const std::string& name = key.in(checkpoint_.container());
  if (name.empty()) return nullptr;
  const Json* root = &checkpoint_.config();
  if (is_gguf()) return follow(root, family_ + "." + name);
  const Json* nested = follow(root, "text_config/" + name);
  return nested ? nested : follow(root, name);
}

template <typename T>
T Config::get(const Name& key, std::optional<T> fallback, std::string_view kind) const {
  const std::string& name = key.in(checkpoint_.container());
  if (const Json* value = find(key)) {
    try {
      return value->get<T>();
    } catch (const Json::type_error&) {
      check(false, fmt::format("{} is not {}", name, kind));
    }
  }
  check(fallback.has_value(), fmt::format("{} is missing", name));
  return std::move(fallback).value_or(T{});
}

double Config::number_for_all_layers(const Name& key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (!is_gguf() || !value || !value->is_array()) return get(key, fallback, "a number");
  auto list = get<std::vector<double>>(key, {}, "a list of numbers");
  std::erase(list, 0);
  if (std::ranges::adjacent_find(list, std::not_equal_to()) != list.end()) {
    refuse(fmt::format("{} that differs by layer", key.gguf));
  }
  return list.empty() ? 0 : list.front();
}

size_t Config::size(const Name& key, std::optional<size_t> fallback, size_t limit) const {
  if (fallback && !has(key)) return *fallback;
  const double value = number_for_all_layers(key, {});
  check(value >= 1 && value <= static_cast<double>(limit) && value == std::floor(value),
        fmt::format("{} is {}, not a whole number from 1 to {}", key.in(checkpoint_.container()),
                    value, limit));
  return static_cast<size_t>(value);
}

size_t Config::count(const Name& key, size_t limit) const {
  return number_for_all_layers(key, 0) == 0 ? 0 : size(key, {}, limit);
}

float Config::number(const Name& key, std::optional<float> fallback) const {
  const auto value = get<double>(key, fallback, "a number");
  check(value > 1e-30 && value < 1e30,
        fmt::format("{} is {}, which is out of range", key.in(checkpoint_.container()), value));
  return static_cast<float>(value);
}

bool Config::flag(const Name& key, bool fallback) const {
  return get<bool>(key, fallback, "true or false");
}

std::string Config::text(const Name& key, std::optional<std::string> fallback) const {
  return get(key, std::move(fallback), "a string");
}

float Config::of_layer(const Name& key, size_t layer) const {
  const Json* value = find(key);
  if (!value || !value->is_array()) return get<float>(key, {}, "a number");
  const auto list = get<std::vector<float>>(key, {}, "a list of numbers");
  check(layer < list.size(),
        fmt::format("{} has no value for layer {}", key.in(checkpoint_.container()), layer));
  return list[layer];
}

std::vector<std::string> Config::texts(const Name& key) const {
  return get(key, std::optional(std::vector<std::string>()), "a list of strings");
}

std::vector<size_t> Config::indexes(const Name& key) const {
  std::vector<size_t> indexes;
  for (const double index : get(key, std::optional(std::vector<double>()), "a list of numbers")) {
    if (index >= 0 && index <= kMaxSize) indexes.push_back(static_cast<size_t>(index));
  }
  return indexes;
}

void Config::check(bool holds, std::string_view problem) const {
  if (holds) return;
  throw Error("{}: {}; correct the file, or use another release of the model",
              checkpoint_.config_path().string(), one_line(problem));
}

void Config::refuse(std::string_view feature, std::string_view remedy) const {
  throw Error("{}: {} is not supported; {}", checkpoint_.config_path().string(), one_line(feature),
              remedy);
}

}  // namespace spillway
