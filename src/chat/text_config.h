#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/token.h"
#include "chat/sampler.h"
#include "checkpoint/checkpoint.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway {

struct TemplateSource {
  std::string text;
  std::string origin;
};

// What a model's files say about prompting it and sampling from it.
struct TextConfig {
  std::map<std::string, TemplateSource> templates;    // by name: "default", "tool_use"
  std::map<std::string, std::string> special_tokens;  // as templates know them: "bos_token"
  std::vector<Token> stop_tokens;
  SamplingOptions sampling;
};

Tokenizer load_tokenizer(const Checkpoint& checkpoint);

// What a request gets unless it says otherwise. It needs no tokenizer.
SamplingOptions read_default_sampling(const Checkpoint& checkpoint);

TextConfig read_text_config(const Checkpoint& checkpoint, const Tokenizer& tokenizer);

}  // namespace spillway
