#include "bench/synth/vocabulary.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace spillway::synth {
namespace {

constexpr int kNormalToken = 1;
constexpr int kControlToken = 3;

// GPT-2's alphabet, in UTF-8: Latin-1's visible characters, then 68 stand-ins for the other bytes.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  for (char c = '!'; c <= '~'; ++c) tokens.emplace_back(1, c);
  for (int code = 0xA1; code < 0x100 + 68; ++code) {
    if (code == 0xAD) continue;  // the soft hyphen
    tokens.push_back({static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | code % 64)});
  }
  return tokens;
}

}  // namespace

Json placeholder_vocabulary(size_t size, std::string_view pipeline) {
  std::vector<std::string> tokens = byte_tokens();
  tokens.emplace_back("--");  // there must be a merge
  while (tokens.size() < size - 1) tokens.push_back(fmt::format("[{}]", tokens.size()));
  tokens.emplace_back("<|endoftext|>");
  std::vector<int> types(size - 1, kNormalToken);
  types.push_back(kControlToken);
  return {{"tokenizer.ggml.model", "gpt2"},
          {"tokenizer.ggml.pre", pipeline},
          {"tokenizer.ggml.tokens", tokens},
          {"tokenizer.ggml.token_type", types},
          {"tokenizer.ggml.merges", Json::array({"- -"})},
          {"tokenizer.ggml.bos_token_id", size - 1},
          {"tokenizer.ggml.eos_token_id", size - 1},
          {"tokenizer.ggml.add_bos_token", false}};
}

}  // namespace spillway::synth
