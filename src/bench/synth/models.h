#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "bench/synth/recipe.h"

namespace spillway::synth {

// One of the encodings in which a model is published.
struct Release {
  std::string_view encoding;
  std::function<Recipe(size_t layers)> recipe;  // of the model's first layers
};

struct NamedModel {
  std::string_view name;
  size_t layers = 0;
  std::vector<Release> releases;  // the first is the default
};

// Each family has a file. known_models() lists them.
NamedModel qwen3_6_35b_a3b();
NamedModel qwen3_6_27b();

std::vector<NamedModel> known_models();

// Marks the recipe as synthetic. If there is no such model, encoding or number of layers, the Error
// says which there are.
Recipe find_recipe(std::string_view name, std::optional<std::string_view> encoding,
                   std::optional<size_t> layers);

}  // namespace spillway::synth
