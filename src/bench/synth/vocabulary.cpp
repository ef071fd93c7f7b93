#include "bench/synth/vocabulary.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace spillway::synth {
namespace {

constexpr int kNormalToken = 1;
constexpr int kControlToken = 3;
constexpr int kUserDefinedToken = 4;
constexpr const char* kMerge = "- -";  // there must be one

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

std::vector<std::string> all_tokens(const Vocabulary& vocabulary) {
  std::vector<std::string> tokens(vocabulary.size);
  for (const NamedToken& token : vocabulary.named) tokens.at(token.id) = token.text;
  std::vector<std::string> learned = byte_tokens();
  learned.emplace_back("--");
  auto next = learned.begin();
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].empty()) tokens[id] = next != learned.end() ? *next++ : fmt::format("[{}]", id);
  }
  return tokens;
}

void add_to_metadata(Json& metadata, const Vocabulary& vocabulary) {
  std::vector<int> types(vocabulary.size, kNormalToken);
  for (const NamedToken& token : vocabulary.named) {
    types[token.id] = token.special ? kControlToken : kUserDefinedToken;
    if (token.role.empty()) continue;
    metadata[fmt::format("tokenizer.ggml.{}_token_id", token.role)] = token.id;
  }
  metadata.update({{"tokenizer.ggml.model", "gpt2"},
                   {"tokenizer.ggml.pre", vocabulary.pipeline},
                   {"tokenizer.ggml.add_bos_token", false},
                   {"tokenizer.ggml.merges", Json::array({kMerge})},
                   {"tokenizer.ggml.token_type", types},
                   {"tokenizer.ggml.tokens", all_tokens(vocabulary)}});
}

void add_files(std::vector<TextFile>& files, const Vocabulary& vocabulary) {
  const nlohmann::json byte_level{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}};
  nlohmann::json tokenizer{
      {"pre_tokenizer", byte_level},
      {"decoder", byte_level},
      {"model", {{"type", "BPE"}, {"merges", nlohmann::json::array({kMerge})}}}};
  nlohmann::json& ids = tokenizer["model"]["vocab"];
  for (size_t id = 0; const std::string& text : all_tokens(vocabulary)) ids[text] = id++;

  Json settings = Json::object();
  for (const NamedToken& token : vocabulary.named) {
    tokenizer["added_tokens"].push_back({{"id", token.id},
                                         {"content", token.text},
                                         {"special", token.special},
                                         {"normalized", false},
                                         {"single_word", false},
                                         {"lstrip", false},
                                         {"rstrip", false}});
    if (token.role == "bos" || token.role == "eos") {
      settings[fmt::format("{}_token", token.role)] = token.text;
    }
  }
  files.push_back({"tokenizer.json", tokenizer.dump() + '\n'});
  files.push_back({"tokenizer_config.json", settings.dump(2) + '\n'});
}

}  // namespace

void add_vocabulary(Recipe& recipe, const Vocabulary& vocabulary) {
  if (recipe.container == Container::kGguf) {
    add_to_metadata(recipe.config, vocabulary);
  } else {
    add_files(recipe.texts, vocabulary);
  }
}

}  // namespace spillway::synth
