#include "pack/names.h"

#include <fmt/format.h>

#include <charconv>

#include "models/tensor_usage.h"

namespace spillway::pack {
namespace {

constexpr std::string_view kExperts = ".experts.";

std::string_view without_suffix(std::string_view name, std::string_view suffix) {
  return name.substr(0, name.size() - (name.ends_with(suffix) ? suffix.size() : 0));
}

}  // namespace

BlockName::BlockName(std::string_view name) : leaf(name) {
  for (size_t at = 0; at < name.size();) {
    const size_t dot = std::min(name.find('.', at), name.size());
    size_t value = 0;
    const auto [end, error] = std::from_chars(name.data() + at, name.data() + dot, value);
    if (error == std::errc() && end == name.data() + dot) {
      stem = name.substr(0, at);
      number = value;
      leaf = name.substr(std::min(dot + 1, name.size()));
      return;
    }
    at = dot + 1;
  }
}

bool is_embedding(std::string_view name) { return name.ends_with("embed_tokens.weight"); }

bool is_expert(std::string_view name) { return name.find(kExperts) != std::string_view::npos; }

bool is_draft_head(std::string_view name) { return name.starts_with("mtp."); }

bool is_left_out(std::string_view name) {
  return name.starts_with("model.visual.") || name.starts_with(kPaddingPrefix) ||
         name.ends_with(".input_scale") || name.ends_with(".input_global_scale");
}

std::string_view unit_name(std::string_view name) {
  if (is_expert(name)) {
    const size_t start = name.find(kExperts) + kExperts.size();
    return name.substr(0, std::min(name.find_first_not_of("0123456789", start), name.size()));
  }
  const size_t weight = name.rfind(".weight");
  const bool is_leaf = weight != std::string_view::npos && !name.ends_with(".scale");
  return is_leaf ? name.substr(0, weight) : without_suffix(name, ".scale");
}

std::string_view matrix_name(std::string_view codes) { return without_suffix(codes, "_packed"); }

std::string renamed_part(std::string_view part, std::string_view matrix, std::string_view renamed) {
  if (part.ends_with(".scale")) return fmt::format("{}.scale", without_suffix(renamed, ".weight"));
  return fmt::format("{}{}", renamed, part.substr(matrix.size()));
}

std::string separate_expert(std::string_view fused, size_t number, std::string_view projection) {
  return fmt::format("{}mlp.experts.{}.{}_proj.weight",
                     without_suffix(fused, BlockName(fused).leaf), number, projection);
}

std::optional<std::string> fused_downs(std::string_view name) {
  if (!name.ends_with(".experts.gate_up_proj")) return std::nullopt;
  return fmt::format("{}down_proj", without_suffix(name, "gate_up_proj"));
}

}  // namespace spillway::pack
