#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace spillway {

// One thing under the names that safetensors and GGUF checkpoints give it. Empty where one lacks
// it.
struct Name {
  std::string safetensors;
  std::string gguf;

  Name operator+(const Name& rest) const {
    return {safetensors + rest.safetensors, gguf + rest.gguf};
  }
  Name operator+(const char* rest) const { return {safetensors + rest, gguf + rest}; }
  const std::string& in(Container container) const {
    return container == Container::kGguf ? gguf : safetensors;
  }
};

// A model's settings. In config.json, a key is looked for under text_config first and may be a
// path ("rope_parameters/factor"). In a GGUF it follows the architecture's name. Null is absent.
// A value that is missing with no fallback, or of the wrong kind, is an Error.
class Config {
 public:
  static constexpr size_t kMaxSize = size_t{1} << 24;

  explicit Config(const Checkpoint& checkpoint);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const std::string& family() const { return family_; }
  bool is_gguf() const { return checkpoint_.container() == Container::kGguf; }
  bool has(const Name& key) const { return find(key) != nullptr; }
  // Null if absent.
  const Json* find(const Name& key) const;

  // A whole number from 1 to `limit`. A GGUF may list it for each layer, with 0 where it does not
  // apply.
  size_t size(const Name& key, std::optional<size_t> fallback = {}, size_t limit = kMaxSize) const;
  // A whole number from 0 to `limit`; 0 if absent.
  size_t count(const Name& key, size_t limit = kMaxSize) const;
  // A positive number.
  float number(const Name& key, std::optional<float> fallback = {}) const;
  bool flag(const Name& key, bool fallback) const;
  std::string text(const Name& key, std::optional<std::string> fallback = {}) const;
  // A layer's number or flag, from a list or from one value for all.
  float of_layer(const Name& key, size_t layer) const;
  // Empty if absent.
  std::vector<std::string> texts(const Name& key) const;
  std::vector<size_t> indexes(const Name& key) const;

  // Throws unless `holds`. `problem` completes "FILE: ...".
  void check(bool holds, std::string_view problem) const;
  [[noreturn]] void refuse(std::string_view feature,
                           std::string_view remedy = "use a model without it") const;

 private:
  double number_for_all_layers(const Name& key, std::optional<double> fallback) const;
  template <typename T>
  T get(const Name& key, std::optional<T> fallback, std::string_view kind) const;

  const Checkpoint& checkpoint_;
  std::string family_;
};

}  // namespace spillway
