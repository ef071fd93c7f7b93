#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/spec.h"
#include "text/tokenizer/unicode.h"

namespace spillway {
namespace {

// The split patterns in the tokenizer.json files that Meta, Qwen and DeepSeek publish.
constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::array<std::string_view, 3> kDeepSeekPatterns{
    R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{309F}\x{30A0}-\x{30FF}]+)",
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"};
constexpr std::string_view kDigitPattern = R"(\p{N})";

// A GGUF holds only a name for all that tokenizer.json says about the pipeline.
struct NamedPipeline {
  std::array<std::string_view, 3> names;
  std::array<std::string_view, 3> patterns;
  Normalization normalization = Normalization::kNone;
  bool ignore_merges = false;
  bool adds_bos = false;  // where the file does not say
};

constexpr std::array kPipelines{
    NamedPipeline{.names = {"gpt-2"}, .patterns = {kGpt2Pattern}},
    NamedPipeline{
        .names = {"olmo"}, .patterns = {kGpt2Pattern}, .normalization = Normalization::kNfc},
    NamedPipeline{.names = {"smollm", "starcoder", "refact"},
                  .patterns = {kDigitPattern, kGpt2Pattern}},
    NamedPipeline{.names = {"llama-bpe", "llama3", "llama-v3"},
                  .patterns = {kLlama3Pattern},
                  .ignore_merges = true,
                  .adds_bos = true},
    NamedPipeline{.names = {"dbrx", "smaug-bpe"}, .patterns = {kLlama3Pattern}},
    NamedPipeline{.names = {"glm4", "glm5"}, .patterns = {kLlama3Pattern}, .ignore_merges = true},
    NamedPipeline{.names = {"qwen2", "deepseek-r1-qwen"},
                  .patterns = {kQwen2Pattern},
                  .normalization = Normalization::kNfc},
    NamedPipeline{
        .names = {"qwen35"}, .patterns = {kQwen35Pattern}, .normalization = Normalization::kNfc},
    NamedPipeline{.names = {"deepseek-v3", "joyai-llm"}, .patterns = kDeepSeekPatterns},
};

// The values of tokenizer.ggml.token_type that byte-level BPE uses.
enum class TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused };

constexpr std::string_view kKeyPrefix = "tokenizer.ggml.";

// Null if it is absent.
const Json* find_field(const Json& metadata, std::string_view name, Json::value_t type) {
  const std::string key = std::string(kKeyPrefix).append(name);
  const auto found = metadata.find(key);
  if (found == metadata.end()) return nullptr;
  if (found->type() != type) refuse_malformed(key + " has the wrong type");
  return &*found;
}

const Json& field(const Json& metadata, std::string_view name, Json::value_t type) {
  const Json* found = find_field(metadata, name, type);
  if (found == nullptr) refuse_malformed(fmt::format("{}{} is missing", kKeyPrefix, name));
  return *found;
}

const std::string& string_of(const Json& value) {
  if (!value.is_string()) refuse_malformed("a token or a merge is not a string");
  return value.get_ref<const std::string&>();
}

const NamedPipeline& find_pipeline(const Json& metadata) {
  const std::string& model = string_of(field(metadata, "model", Json::value_t::string));
  if (model == "llama") refuse_unsupported("SentencePiece");
  if (model != "gpt2") refuse_unsupported("the model " + quote_excerpt(model));

  const std::string& name = string_of(field(metadata, "pre", Json::value_t::string));
  for (const NamedPipeline& pipeline : kPipelines) {
    if (!name.empty() && std::ranges::count(pipeline.names, name) > 0) return pipeline;
  }
  refuse_unsupported("the pre-tokenizer " + quote_excerpt(name));
}

TokenType read_token_type(const Json& value) {
  const int64_t type = value.is_number_integer() ? value.get<int64_t>() : 0;
  if (type < static_cast<int64_t>(TokenType::kNormal) ||
      type > static_cast<int64_t>(TokenType::kUnused)) {
    refuse_malformed("a token_type is not one that byte-level BPE has");
  }
  return static_cast<TokenType>(type);
}

void add_token(TokenizerSpec& spec, Token id, const std::string& text, TokenType type) {
  if (type == TokenType::kUnused) return;  // padding up to the rows of the model's head
  if (type == TokenType::kNormal) {
    spec.vocabulary.add_learned(id, text);
    return;
  }
  if (find_invalid_utf8(text) != std::string::npos) {
    refuse_malformed(fmt::format("token {} is not valid UTF-8", id));
  }
  // The type hides whether an added word was learned too, in which case merges refer to it.
  std::string bytes;
  if (append_spelled_bytes(bytes, text) && bytes == text) spec.vocabulary.add_learned(id, text);
  spec.added.push_back({.id = id, .text = text, .special = type != TokenType::kUserDefined});
  spec.vocabulary.add(spec.added.back());
}

void read_tokens(const Json& metadata, TokenizerSpec& spec) {
  const Json& tokens = field(metadata, "tokens", Json::value_t::array);
  const Json& types = field(metadata, "token_type", Json::value_t::array);
  if (types.size() != tokens.size()) refuse_malformed("tokens and token_type differ in length");
  if (tokens.size() > kMaxVocabularySize) {
    refuse_unsupported(fmt::format("more than {} tokens", kMaxVocabularySize));
  }
  for (size_t id = 0; id < tokens.size(); ++id) {
    add_token(spec, static_cast<Token>(id), string_of(tokens[id]), read_token_type(types[id]));
  }
}

}  // namespace

TokenizerSpec read_gguf_tokenizer(const Json& metadata) {
  const NamedPipeline& pipeline = find_pipeline(metadata);
  TokenizerSpec spec;
  spec.normalization = pipeline.normalization;
  spec.ignore_merges = pipeline.ignore_merges;
  for (const std::string_view pattern : pipeline.patterns) {
    if (!pattern.empty()) spec.splits.push_back({std::string(pattern)});
  }

  read_tokens(metadata, spec);
  for (const Json& merge : field(metadata, "merges", Json::value_t::array)) {
    spec.merges.add(string_of(merge));
  }

  const Json* adds_bos = find_field(metadata, "add_bos_token", Json::value_t::boolean);
  const auto bos = metadata.find("tokenizer.ggml.bos_token_id");
  if (adds_bos != nullptr ? adds_bos->get<bool>() : pipeline.adds_bos) {
    if (bos == metadata.end()) refuse_malformed("tokenizer.ggml.bos_token_id is missing");
    spec.prefix.push_back(read_token_id(*bos));
  }
  return spec;
}

}  // namespace spillway
