#pragma once

#include "models/network.h"

// Each is defined in the file of its name, and listed in registry.cpp.
namespace spillway {

Network build_deepseek_v4(BuildContext& build);
Network build_glm_moe_dsa(BuildContext& build);
Network build_granite_moe(BuildContext& build);
Network build_llama(BuildContext& build);
Network build_qwen3(BuildContext& build);
Network build_qwen3_5(BuildContext& build);

}  // namespace spillway
