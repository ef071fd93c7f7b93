#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/sampler.h"
#include "checkpoint/checkpoint.h"

namespace spillway {

// What a family's makers expect of a server, and their files do not say.
struct Conventions {
  std::string chat_template;  // for files that have none; may be empty
  // Where the makers publish no template, a GGUF has its converter's guess.
  bool replaces_gguf_template = false;
  std::vector<std::string_view> stop_tokens;
  std::optional<SamplingOptions> sampling;  // in place of transformers' defaults
};

Conventions conventions_of(const Checkpoint& checkpoint);

// Each is defined in the file of its family, and listed in conventions.cpp.
Conventions deepseek_v4_conventions(const Checkpoint& checkpoint);
Conventions glm_conventions(const Checkpoint& checkpoint);
Conventions llama_conventions(const Checkpoint& checkpoint);
Conventions qwen3_conventions(const Checkpoint& checkpoint);
Conventions qwen3_5_conventions(const Checkpoint& checkpoint);

}  // namespace spillway
