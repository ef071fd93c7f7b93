#include "chat/conventions/conventions.h"

#include <array>
#include <nlohmann/json.hpp>

namespace spillway {
namespace {

struct Family {
  const char* model_type;    // in config.json
  const char* architecture;  // in a GGUF
  Conventions (*conventions)(const Checkpoint&);
};

constexpr std::array kFamilies{
    Family{"deepseek_v4", "deepseek4", deepseek_v4_conventions},
    Family{"glm_moe_dsa", "glm-dsa", glm_conventions},
};

}  // namespace

Conventions conventions_of(const Checkpoint& checkpoint) {
  const bool is_gguf = checkpoint.container() == Container::kGguf;
  const Json& config = checkpoint.config();
  const auto name = config.find(is_gguf ? "general.architecture" : "model_type");
  if (name == config.end()) return {};
  for (const Family& family : kFamilies) {
    if (*name == (is_gguf ? family.architecture : family.model_type)) {
      return family.conventions(checkpoint);
    }
  }
  return {};
}

}  // namespace spillway
