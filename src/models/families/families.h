#pragma once

#include "models/network.h"

// Each is defined in the file of its name, and listed in registry.cpp.
namespace spillway {

Network build_deepseek_v4(Blueprint& plan);
Network build_glm_moe_dsa(Blueprint& plan);
Network build_granite_moe(Blueprint& plan);
Network build_llama(Blueprint& plan);
Network build_qwen3(Blueprint& plan);
Network build_qwen3_5(Blueprint& plan);

}  // namespace spillway
