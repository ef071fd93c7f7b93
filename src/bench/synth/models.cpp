#include "bench/synth/models.h"

#include <string>

#include "base/error.h"

namespace spillway::synth {
namespace {

template <typename Item>
Item choose(const std::vector<Item>& items, std::string_view Item::* key, std::string_view wanted,
            std::string_view kind) {
  std::string known;
  for (const Item& item : items) {
    if (item.*key == wanted) return item;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", item.*key);
  }
  throw Error("\"{}\" is not a known {}; use one of {}", wanted, kind, known);
}

}  // namespace

std::vector<NamedModel> known_models() { return {qwen3_6_35b_a3b(), qwen3_6_27b()}; }

Recipe find_recipe(std::string_view name, std::optional<std::string_view> encoding,
                   std::optional<size_t> layers) {
  const NamedModel model = choose(known_models(), &NamedModel::name, name, "model");
  const Release release =
      choose(model.releases, &Release::encoding, encoding.value_or(model.releases.front().encoding),
             fmt::format("encoding of {}", name));
  const size_t count = layers.value_or(model.layers);
  if (count == 0 || count > model.layers) {
    throw Error("{} has {} layers; give --layers from 1 to that", name, model.layers);
  }

  Recipe recipe = release.recipe(count);
  recipe.config["spillway_synthetic"] =
      fmt::format("random weights in the shape of {}, {}, {} of {} layers", name, release.encoding,
                  count, model.layers);
  if (recipe.container == Container::kGguf) {
    recipe.config["general.name"] = fmt::format("{} (synthetic)", name);
  }
  return recipe;
}

}  // namespace spillway::synth
