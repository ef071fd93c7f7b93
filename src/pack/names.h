#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// What the names of safetensors tell, where no layer's declaration does.
namespace spillway::pack {

inline constexpr std::string_view kHeadName = "lm_head.weight";

// A name, parted at its first number: "model.layers.", 3 and "mlp.gate.weight".
struct BlockName {
  explicit BlockName(std::string_view name);

  std::string_view stem;
  std::optional<size_t> number;
  std::string_view leaf;  // all of a name that has no number
};

bool is_embedding(std::string_view name);
bool is_expert(std::string_view name);
// Not true of a draft head that is numbered as one more layer.
bool is_draft_head(std::string_view name);
// Vision towers, scales of activations, and an earlier packing's padding.
bool is_left_out(std::string_view name);

// What the tensors of one expert, or of one module, have in common.
std::string_view unit_name(std::string_view name);

// The name under which a matrix with these codes is looked up.
std::string_view matrix_name(std::string_view codes);
// What the codes or scales `part` are called once their matrix has another name.
std::string renamed_part(std::string_view part, std::string_view matrix, std::string_view renamed);

// The name by which every family finds a projection of an expert in the layer of `fused`.
std::string separate_expert(std::string_view fused, size_t number, std::string_view projection);
// The tensor that goes with `name`, if that has a layer's gates and ups.
std::optional<std::string> fused_downs(std::string_view name);

}  // namespace spillway::pack
