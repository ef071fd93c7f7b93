#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/byte_size.h"
#include "bench/synth/models.h"
#include "bench/synth/shards.h"
#include "bench/synth/tensor_list.h"
#include "bench/synth/vocabulary.h"

namespace spillway::synth {
namespace {

using enum Encoding;

constexpr size_t kLayers = 78;  // and the MTP head is stored as one more
constexpr size_t kDenseLayers = 3;
constexpr size_t kHidden = 6144;
constexpr size_t kVocabulary = 154880;
constexpr size_t kContext = 1 << 20;
constexpr size_t kHeads = 64;
constexpr size_t kQueryRank = 2048;
constexpr size_t kLatent = 512;
constexpr size_t kPlain = 192;  // of a head's query and key
constexpr size_t kRotary = 64;
constexpr size_t kValue = 256;
constexpr size_t kIndexHeads = 32;
constexpr size_t kIndexSize = 128;
constexpr size_t kIndexTopK = 2048;
constexpr size_t kDenseWidth = 12288;
constexpr size_t kExpertWidth = 2048;
constexpr size_t kExperts = 256;
constexpr size_t kTopK = 8;

bool owns_indexer(size_t layer) { return layer < 2 || layer % 4 == 2; }

// How a release stores one layer, and the matrices outside the layers.
struct Mix {
  Encoding floats = kBf16;  // norms and the router
  Storage vocabulary;
  Storage outer, inner;  // attention's q_a and o; its other matrices
  Storage indexer, index_weights;
  Storage up, down, expert_up, expert_down;
  Storage draft_input;
  bool has_indexer = false;
};
using MixOfLayer = Mix (*)(size_t layer);

// `special` is for the matrices that quantisers tend to spare.
Mix mix(size_t layer, Encoding floats, Storage special, Storage usual, Storage expert) {
  return {floats, special, usual,  usual,  usual,   special,
          usual,  usual,   expert, expert, special, owns_indexer(layer)};
}

Mix bf16(size_t layer) { return mix(layer, kBf16, {}, {}, {}); }
Mix fp8(size_t layer) { return mix(layer, kBf16, {}, {kFp8, kF32}, {kFp8, kF32}); }
Mix nvfp4(size_t layer) { return mix(layer, kBf16, {}, {}, {layer < kLayers ? kNvfp4 : kBf16}); }

// Unsloth's files copy the indexer into the layers that share it, and favour layer 8 and the last.
Mix unsloth(size_t layer, Encoding up, Encoding down, Encoding better_up, Encoding better_down) {
  Mix result = mix(layer, kF32, {kQ8_0}, {kQ8_0}, {layer == 8 ? better_up : up});
  result.expert_down = {layer == 8 || (layer >= 75 && layer < kLayers) ? better_down : down};
  result.index_weights = {kF32};
  result.has_indexer = true;
  return result;
}

Mix q4_k_xl(size_t layer) { return unsloth(layer, kQ4K, kQ5K, kQ5K, kQ6K); }

Mix iq2_xxs(size_t layer) {
  Mix result = layer < kLayers ? unsloth(layer, kIq2Xxs, kIq3Xxs, kIq2S, kIq4Xs)
                               : unsloth(layer, kQ2K, kQ3K, kQ2K, kQ3K);
  result.vocabulary = {kQ4K};
  result.outer = result.up = {layer == 8 ? kQ6K : kQ5K};
  result.down = {layer == 8 ? kQ8_0 : kQ6K};
  return result;
}

// The indexer is an optional pass of colibri's converter, which never covers the MTP head's.
Mix colibri(size_t layer, Storage int4, bool with_indexer) {
  const Storage usual = layer < kLayers ? int4 : Storage{kInt8};
  Mix result = mix(layer, kF32, {kInt8}, usual, usual);
  result.indexer = {kInt8};
  result.has_indexer &= with_indexer && layer < kLayers;
  return result;
}

Mix colibri_grouped(size_t layer) { return colibri(layer, {kInt4, {}, 64}, true); }
Mix colibri_per_row(size_t layer) { return colibri(layer, {kInt4}, false); }

class Tensors : public TensorList {
 public:
  Tensors(const Cut& cut, Container container, MixOfLayer mix_of)
      : TensorList(container), mix_(mix_of(0)) {
    embedding({"model.embed_tokens", "token_embd"}, kVocabulary, kHidden, mix_.vocabulary);
    norm({"model.norm", "output_norm"}, kHidden, mix_.floats);
    matrix({"lm_head", "output"}, {kVocabulary, kHidden}, mix_.vocabulary);
    for (size_t i = 0; i < cut.layers + (cut.has_draft ? 1 : 0); ++i) {
      const Name layer{fmt::format("model.layers.{}.", i), fmt::format("blk.{}.", i)};
      mix_ = mix_of(cut.first + i);
      norm(layer + Name{"input_layernorm", "attn_norm"}, kHidden, mix_.floats);
      attention(layer + Name{"self_attn.", "attn_"});
      if (mix_.has_indexer) indexer(layer + Name{"self_attn.indexer.", "indexer."});
      norm(layer + Name{"post_attention_layernorm", "ffn_norm"}, kHidden, mix_.floats);
      if (cut.first + i < kDenseLayers) {
        feed_forward(projections(layer + Name{"mlp.", "ffn_"}),
                     {kHidden, kDenseWidth, mix_.up, mix_.down});
      } else {
        mixture(layer, cut.experts);
      }
      if (i == kLayers) draft_head(layer + Name{"", "nextn."});
    }
  }

 private:
  void attention(const Name& prefix) {
    matrix(prefix + Name{"q_a_proj", "q_a"}, {kQueryRank, kHidden}, mix_.outer);
    norm(prefix + Name{"q_a_layernorm", "q_a_norm"}, kQueryRank, mix_.floats);
    matrix(prefix + Name{"q_b_proj", "q_b"}, {kHeads * (kPlain + kRotary), kQueryRank}, mix_.inner);
    matrix(prefix + Name{"kv_a_proj_with_mqa", "kv_a_mqa"}, {kLatent + kRotary, kHidden},
           mix_.inner);
    norm(prefix + Name{"kv_a_layernorm", "kv_a_norm"}, kLatent, mix_.floats);
    if (is_gguf()) {
      matrix(prefix + "k_b", {kHeads, kLatent, kPlain}, mix_.inner);  // each head's is transposed
      matrix(prefix + "v_b", {kHeads, kValue, kLatent}, mix_.inner);
    } else {
      matrix(prefix + "kv_b_proj", {kHeads * (kPlain + kValue), kLatent}, mix_.inner);
    }
    matrix(prefix + Name{"o_proj", "output"}, {kHidden, kHeads * kValue}, mix_.outer);
  }

  void indexer(const Name& prefix) {
    matrix(prefix + Name{"wq_b", "attn_q_b"}, {kIndexHeads * kIndexSize, kQueryRank}, mix_.indexer);
    matrix(prefix + Name{"wk", "attn_k"}, {kIndexSize, kHidden}, mix_.indexer);
    matrix(prefix + Name{"weights_proj", "proj"}, {kIndexHeads, kHidden}, mix_.index_weights);
    norm(prefix + "k_norm", kIndexSize, mix_.floats);
    floats(prefix + "k_norm.bias", {kIndexSize}, mix_.floats, {0, 0.05F});
  }

  void mixture(const Name& layer, size_t count) {
    const Name prefix = layer + Name{"mlp.", "ffn_"};
    matrix(prefix + Name{"gate", "gate_inp"}, {count, kHidden}, {mix_.floats});
    router_bias(layer + Name{"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"}, count);
    feed_forward(projections(prefix + Name{"shared_experts.", ""}, "_shexp"),
                 {kHidden, kExpertWidth, mix_.up, mix_.down});
    experts(count, {kHidden, kExpertWidth, mix_.expert_up, mix_.expert_down}, [&](size_t i) {
      return projections(prefix + Name{fmt::format("experts.{}.", i), ""}, "_exps");
    });
  }

  void draft_head(const Name& prefix) {
    matrix(prefix + "eh_proj", {kHidden, 2 * kHidden}, mix_.draft_input);
    norm(prefix + "enorm", kHidden, mix_.floats);
    norm(prefix + "hnorm", kHidden, mix_.floats);
    norm(prefix + Name{"shared_head.norm", "shared_head_norm"}, kHidden, mix_.floats);
  }

  Mix mix_;
};

constexpr size_t kEndOfText = 154820;
constexpr size_t kUser = 154827;
constexpr size_t kObservation = 154829;

Vocabulary vocabulary() {
  std::vector<NamedToken> named{{kEndOfText, "<|endoftext|>", true, "eos"},
                                {154822, "[gMASK]", true, "bos"},
                                {154824, "<sop>"},
                                {154826, "<|system|>"},
                                {kUser, "<|user|>", true, "eot"},
                                {154828, "<|assistant|>"},
                                {kObservation, "<|observation|>", true, "eom"}};
  size_t id = 154841;
  for (const char* tag :
       {"<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>",
        "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}) {
    named.push_back({id++, tag, false});
  }
  return {kVocabulary, "glm4", std::move(named)};
}

Json config(const Cut& cut) {
  Json result{{"architectures", Json::array({"GlmMoeDsaForCausalLM"})},
              {"model_type", "glm_moe_dsa"},
              {"dtype", "bfloat16"},
              {"num_hidden_layers", cut.layers},
              {"num_nextn_predict_layers", cut.has_draft ? 1 : 0},
              {"hidden_size", kHidden},
              {"hidden_act", "silu"},
              {"vocab_size", kVocabulary},
              {"eos_token_id", {kEndOfText, kUser, kObservation}},
              {"tie_word_embeddings", false},
              {"max_position_embeddings", kContext},
              {"rms_norm_eps", 1e-5},
              {"num_attention_heads", kHeads},
              {"num_key_value_heads", kHeads},
              {"head_dim", kPlain},
              {"q_lora_rank", kQueryRank},
              {"kv_lora_rank", kLatent},
              {"qk_head_dim", kPlain + kRotary},
              {"qk_nope_head_dim", kPlain},
              {"qk_rope_head_dim", kRotary},
              {"v_head_dim", kValue},
              {"rope_interleave", true},
              {"rope_parameters", {{"rope_theta", 8'000'000}, {"rope_type", "default"}}},
              {"index_n_heads", kIndexHeads},
              {"index_head_dim", kIndexSize},
              {"index_topk", kIndexTopK},
              {"index_share_for_mtp_iteration", true},
              {"indexer_rope_interleave", true},
              {"first_k_dense_replace", cut.kept_of(kDenseLayers)},
              {"intermediate_size", kDenseWidth},
              {"moe_intermediate_size", kExpertWidth},
              {"n_routed_experts", cut.experts},
              {"n_shared_experts", 1},
              {"num_experts_per_tok", kTopK},
              {"n_group", 1},
              {"topk_group", 1},
              {"topk_method", "noaux_tc"},
              {"scoring_func", "sigmoid"},
              {"norm_topk_prob", true},
              {"routed_scaling_factor", 2.5}};
  for (size_t layer = cut.first; layer < cut.first + cut.layers; ++layer) {
    result["indexer_types"].push_back(owns_indexer(layer) ? "full" : "shared");
    result["mlp_layer_types"].push_back(layer < kDenseLayers ? "dense" : "sparse");
  }
  return result;
}

Json metadata(const Cut& cut) {
  Json settings{{"block_count", cut.layers + (cut.has_draft ? 1 : 0)},
                {"context_length", kContext},
                {"embedding_length", kHidden},
                {"vocab_size", kVocabulary},
                {"attention.layer_norm_rms_epsilon", 1e-5},
                {"attention.head_count", kHeads},
                {"attention.head_count_kv", 1},
                {"attention.q_lora_rank", kQueryRank},
                {"attention.kv_lora_rank", kLatent},
                {"attention.key_length", kLatent + kRotary},
                {"attention.value_length", kLatent},
                {"attention.key_length_mla", kPlain + kRotary},
                {"attention.value_length_mla", kValue},
                {"attention.indexer.head_count", kIndexHeads},
                {"attention.indexer.key_length", kIndexSize},
                {"attention.indexer.top_k", kIndexTopK},
                {"rope.freq_base", 8e6},
                {"rope.dimension_count", kRotary},
                {"leading_dense_block_count", cut.kept_of(kDenseLayers)},
                {"feed_forward_length", kDenseWidth},
                {"expert_feed_forward_length", kExpertWidth},
                {"expert_count", cut.experts},
                {"expert_shared_count", 1},
                {"expert_used_count", kTopK},
                {"expert_group_count", 1},
                {"expert_group_used_count", 1},
                {"expert_gating_func", 2},
                {"expert_weights_norm", true},
                {"expert_weights_scale", 2.5}};
  if (cut.has_draft) settings["nextn_predict_layers"] = 1;
  // Unsloth's files leave the pattern to the reader, who cannot guess it once it is shifted.
  for (size_t i = 0; cut.first > 0 && i < cut.layers; ++i) {
    settings["attention.indexer.types"].push_back(owns_indexer(cut.first + i));
  }
  return gguf_metadata("glm-dsa", settings);
}

// Each pass of colibri's converter numbers its own files, which are about half the FP8 shards'
// size.
std::vector<Shard> split_like_colibri(std::vector<RandomTensor> tensors) {
  const std::string draft = fmt::format("model.layers.{}.", kLayers);
  std::map<std::string_view, std::vector<RandomTensor>> passes;
  for (RandomTensor& tensor : tensors) {
    const char* pass = tensor.name.starts_with(draft) ? "out-mtp" : "out";
    if (tensor.name.find(".indexer.") != std::string::npos) pass = "out-idx";
    passes[pass].push_back(std::move(tensor));
  }
  std::vector<Shard> shards;
  for (auto& [pass, own] : passes) {
    for (size_t i = 0; Shard& shard : split_by_name(std::move(own), 3'000'000'000)) {
      shard.name = fmt::format("{}-{:05}.safetensors", pass, i++);
      shards.push_back(std::move(shard));
    }
  }
  return shards;
}

Recipe without_weights(const Cut& cut, Container container) {
  Recipe recipe{container, container == Container::kGguf ? metadata(cut) : config(cut)};
  add_vocabulary(recipe, vocabulary());
  return recipe;
}

Release published(std::string_view encoding, MixOfLayer mix_of, uint64_t shard_bytes,
                  const Json& quantization = {}) {
  return {encoding, [=](const Cut& cut) {
            Recipe recipe = without_weights(cut, Container::kSafetensors);
            if (!quantization.is_null()) recipe.config["quantization_config"] = quantization;
            recipe.shards =
                split_by_name(Tensors(cut, recipe.container, mix_of).take(), shard_bytes);
            part_from_scales(recipe.shards);
            return recipe;
          }};
}

Release by_unsloth(std::string_view encoding, MixOfLayer mix_of) {
  return {encoding, [=](const Cut& cut) {
            Recipe recipe = without_weights(cut, Container::kGguf);
            recipe.shards = split_like_unsloth(Tensors(cut, recipe.container, mix_of).take());
            return recipe;
          }};
}

// The converter copies the FP8 release's config as it is.
Release by_colibri(std::string_view encoding, MixOfLayer mix_of) {
  return {encoding, [=](const Cut& cut) {
            Recipe recipe = without_weights(cut, Container::kSafetensors);
            recipe.config["quantization_config"] = block_fp8_config();
            recipe.shards = split_like_colibri(Tensors(cut, recipe.container, mix_of).take());
            recipe.needs_index = false;
            return recipe;
          }};
}

}  // namespace

NamedModel glm_5_2() {
  const Json modelopt{
      {"quant_method", "modelopt"},
      {"quant_algo", "NVFP4"},
      {"kv_cache_scheme", {{"dynamic", false}, {"num_bits", 8}, {"type", "float"}}}};
  return {"glm-5.2",
          kLayers,
          kExperts,
          kTopK,
          owns_indexer,
          {published("bf16", bf16, 5 * kGiB), published("fp8", fp8, 5 * kGiB, block_fp8_config()),
           published("nvfp4", nvfp4, 10'000'000'000, modelopt), by_unsloth("q4_k_xl", q4_k_xl),
           by_unsloth("iq2_xxs", iq2_xxs), by_colibri("colibri", colibri_grouped),
           by_colibri("colibri_per_row", colibri_per_row)}};
}

}  // namespace spillway::synth
