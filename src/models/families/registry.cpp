#include <array>
#include <string_view>

#include "base/error.h"
#include "models/families/families.h"
#include "models/unsupported_settings.h"

namespace spillway {
namespace {

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in a GGUF
  Network (*build)(BuildContext&);
};

constexpr auto kFamilies = std::to_array<Family>({
    {"deepseek_v4", "deepseek4", build_deepseek_v4},
    {"glm_moe_dsa", "glm-dsa", build_glm_moe_dsa},
    {"granitemoe", "granitemoe", build_granite_moe},
    {"llama", "llama", build_llama},
    {"qwen3", "qwen3", build_qwen3},
    {"qwen3_moe", "qwen3moe", build_qwen3},
    {"qwen3_5", "qwen35", build_qwen3_5},
    {"qwen3_5_moe", "qwen35moe", build_qwen3_5},
});

}  // namespace

Network build_network(BuildContext& build) {
  // The text model of a multimodal family, saved on its own, has this after its type.
  std::string_view name = build.config.family();
  if (name.ends_with("_text")) name.remove_suffix(std::string_view("_text").size());

  std::string known;
  for (const Family& family : kFamilies) {
    const auto candidate = build.config.is_gguf() ? family.architecture : family.model_type;
    if (candidate == name) {
      refuse_unsupported_settings(build.config);
      return family.build(build);
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", candidate);
  }
  build.config.refuse(fmt::format("the model family '{}'", build.config.family()),
                      "use a model of one of these: " + known);
}

}  // namespace spillway
