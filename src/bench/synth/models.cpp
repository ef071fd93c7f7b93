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

Cut choose_cut(const NamedModel& model, const Choices& choices) {
  const size_t first = choices.skip;
  if (first >= model.layers) {
    throw Error("{} has {} layers; give --skip less than that", model.name, model.layers);
  }
  size_t start = first;
  while (model.can_be_first && !model.can_be_first(start)) --start;
  if (start != first) {
    throw Error("layer {} of {} cannot be the first; give --skip {}", first, model.name, start);
  }
  const size_t left = model.layers - first;
  const size_t layers = choices.layers.value_or(left);
  if (layers == 0 || layers > left) {
    throw Error("{} has {} layers; give --layers from 1 to {}", model.name, model.layers, left);
  }
  if (choices.experts && model.experts == 0) {
    throw Error("{} has no experts; leave out --experts", model.name);
  }
  const size_t experts = choices.experts.value_or(model.experts);
  if (experts < model.top_k || experts > model.experts) {
    throw Error("a token of {} takes {} of {} experts; give --experts from one to the other",
                model.name, model.top_k, model.experts);
  }
  if (choices.mtp && !model.draft_is_optional) {
    throw Error("{} has its MTP head as published if no layer is left out; leave out --mtp",
                model.name);
  }
  return {first, layers, experts, layers == model.layers, choices.mtp};
}

}  // namespace

std::vector<NamedModel> known_models() {
  return {qwen3_6_35b_a3b(), qwen3_6_27b(), glm_5_2(), deepseek_v4_flash(),
          deepseek_v4_flash_0731()};
}

Json gguf_metadata(std::string_view architecture, const Json& settings) {
  Json metadata{{"general.architecture", architecture}};
  for (const auto& [key, value] : settings.items()) {
    metadata[fmt::format("{}.{}", architecture, key)] = value;
  }
  return metadata;
}

Recipe find_recipe(std::string_view name, const Choices& choices) {
  const NamedModel model = choose(known_models(), &NamedModel::name, name, "model");
  const Release release = choices.encoding
                              ? choose(model.releases, &Release::encoding, *choices.encoding,
                                       fmt::format("encoding of {}", name))
                              : model.releases.front();
  const Cut cut = choose_cut(model, choices);

  Recipe recipe = release.recipe(cut);
  recipe.config["spillway_synthetic"] =
      fmt::format("random weights in the shape of {}, {}, {} of {} layers", name, release.encoding,
                  cut.layers, model.layers);
  recipe.to_pack = choices.packed;
  if (recipe.container == Container::kGguf) {
    if (choices.packed) throw Error("a GGUF cannot be packed; give another --encoding");
    recipe.config["general.name"] = fmt::format("{} (synthetic)", name);
  }
  return recipe;
}

}  // namespace spillway::synth
