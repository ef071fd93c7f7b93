#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/synth/recipe.h"

namespace spillway::synth {

// The part of a model to write.
struct Cut {
  size_t first = 0;  // the model's layer that becomes layer 0
  size_t layers = 0;
  size_t experts = 0;
  bool has_draft = false;   // only if no layer is left out
  bool adds_draft = false;  // to a model that is written without one unless asked

  // How many of the model's first `count` layers are kept.
  size_t kept_of(size_t count) const { return std::min(count - std::min(count, first), layers); }
};

// One of the encodings in which a model is published.
struct Release {
  std::string_view encoding;
  std::function<Recipe(const Cut&)> recipe;
};

struct NamedModel {
  std::string_view name;
  size_t layers = 0;
  size_t experts = 0;
  size_t top_k = 0;
  bool (*can_be_first)(size_t layer) = nullptr;  // null: any can
  std::vector<Release> releases;                 // the first is the default
  bool draft_is_optional = false;
};

// Each family has a file. known_models() lists them.
NamedModel qwen3_6_35b_a3b();
NamedModel qwen3_6_27b();
NamedModel glm_5_2();
NamedModel deepseek_v4_flash();
NamedModel deepseek_v4_flash_0731();

std::vector<NamedModel> known_models();

// What is absent is as published.
struct Choices {
  std::optional<std::string> encoding;
  size_t skip = 0;
  std::optional<size_t> layers;
  std::optional<size_t> experts;
  bool packed = false;
  bool mtp = false;
};

// Marks the recipe as synthetic. If there is no such model, encoding or part of it, the Error says
// which there are.
Recipe find_recipe(std::string_view name, const Choices& choices);

// A GGUF's metadata, in which these settings follow the architecture's name.
Json gguf_metadata(std::string_view architecture, const Json& settings);

}  // namespace spillway::synth
