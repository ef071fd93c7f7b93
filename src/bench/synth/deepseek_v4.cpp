#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "bench/synth/models.h"
#include "bench/synth/shards.h"
#include "bench/synth/tensor_list.h"
#include "bench/synth/vocabulary.h"

namespace spillway::synth {
namespace {

using enum Encoding;

constexpr size_t kLayers = 43;
constexpr size_t kHashLayers = 3;
constexpr size_t kHidden = 4096;
constexpr size_t kStreams = 4;
constexpr size_t kSinkhornRounds = 20;
constexpr size_t kVocabulary = 129280;
constexpr size_t kContext = 1 << 20;
constexpr size_t kTrainedContext = 1 << 16;
constexpr size_t kHeads = 64;
constexpr size_t kHeadSize = 512;
constexpr size_t kRotary = 64;
constexpr size_t kQueryRank = 1024;
constexpr size_t kOutputGroups = 8;
constexpr size_t kOutputRank = 1024;
constexpr size_t kWindow = 128;
constexpr size_t kIndexedRatio = 4;
constexpr size_t kIndexHeads = 64;
constexpr size_t kIndexSize = 128;
constexpr size_t kIndexTopK = 512;
constexpr size_t kExpertWidth = 2048;
constexpr size_t kExperts = 256;
constexpr size_t kTopK = 6;
constexpr size_t kMarkovRank = 256;

// The two releases differ only in their draft heads. The values count the blocks.
enum class Draft : uint8_t { kMtp = 1, kDspark = 3 };

size_t blocks(Draft draft) { return static_cast<size_t>(draft); }

size_t compress_ratio(size_t layer) {
  if (layer < 2 || layer >= kLayers) return 0;
  return layer % 2 == 0 ? kIndexedRatio : 128;
}

// The list goes on over the draft blocks, even in a GGUF, which lacks them.
std::vector<size_t> compress_ratios(const Cut& cut, Draft draft) {
  std::vector<size_t> ratios(cut.layers + (cut.has_draft ? blocks(draft) : 0));
  for (size_t i = 0; i < ratios.size(); ++i) ratios[i] = compress_ratio(cut.first + i);
  return ratios;
}

// How a release stores the model.
struct Mix {
  Storage embedding, head;
  Storage usual;       // attention and the shared expert
  Storage compressor;  // also the indexer's weights for its heads
  Storage index_query, router;
  Encoding precise;  // the mixing of streams, and the compressors' positions
  Storage expert_up, expert_down;
};

constexpr Storage kBlockFp8{kFp8, kUe8m0};

Mix published(Encoding expert) {
  return {{}, {}, kBlockFp8, {}, kBlockFp8, {}, kF32, {expert}, {expert}};
}

// UD-Q4_K_XL.
Mix unsloth() {
  return {{kQ8_0}, {kQ8_0}, {kQ8_0}, {kQ8_0}, {kQ8_0}, {}, kF32, {kMxfp4}, {kMxfp4}};
}

Mix antirez(Encoding up, Encoding down) {
  return {{kF16}, {kQ8_0}, {kQ8_0}, {kF16}, {kF16}, {kF16}, kF16, {up}, {down}};
}

// As DeepSeek does, it gives a shard to the embedding, to each layer, and to the head.
class Tensors : public TensorList {
 public:
  Tensors(const Cut& cut, Draft draft, Container container, const Mix& mix)
      : TensorList(container), mix_(mix), experts_(cut.experts), norms_(is_gguf() ? kF32 : kBf16) {
    embedding({"embed", "token_embd"}, kVocabulary, kHidden, mix.embedding);
    shards.push_back({take()});
    for (size_t i = 0; i < cut.layers; ++i) {
      block({fmt::format("layers.{}.", i), fmt::format("blk.{}.", i)}, cut.first + i);
      shards.push_back({take()});
    }
    gather_streams({"hc_head", "output_hc"}, {"norm", "output_norm"});
    matrix({"head", "output"}, {kVocabulary, kHidden}, mix.head);
    shards.push_back({take()});

    if (!cut.has_draft || is_gguf()) return;
    mix_ = published(kFp4);  // NVIDIA leaves these as they are
    for (size_t i = 0; i < blocks(draft); ++i) {
      const Name prefix{fmt::format("mtp.{}.", i), ""};
      block(prefix, kLayers + i);
      if (i + 1 == blocks(draft)) gather_streams(prefix + "hc_head", prefix + "norm");
      draft == Draft::kMtp ? mtp_input(prefix) : dspark_extras(prefix, i);
      shards.push_back({take()});
    }
  }

  std::vector<Shard> shards;

 private:
  // A parameter that is no module's weight, which only a GGUF names as if it were.
  RandomTensor& bare(const Name& name, std::vector<size_t> shape, Encoding encoding,
                     Distribution values) {
    return floats(name + Name{"", ".weight"}, std::move(shape), encoding, values);
  }

  void mix_streams(const Name& name, size_t outputs, size_t scales) {
    constexpr size_t kInputs = kStreams * kHidden;
    bare(name + "_fn", {outputs, kInputs}, mix_.precise, {0, unit_gain(kInputs)}).hole_from =
        Holes::kMatrices;
    bare(name + "_base", {outputs}, kF32, {0, 0.25F});
    bare(name + "_scale", {scales}, kF32, {0.5F, 0.05F});
  }

  void gather_streams(const Name& mixer, const Name& last_norm) {
    mix_streams(mixer, kStreams, 1);
    norm(last_norm, kHidden, norms_);
  }

  void block(const Name& prefix, size_t layer) {
    for (const char* part : {"attn", "ffn"}) {
      mix_streams(prefix + "hc_" + part, (2 + kStreams) * kStreams, 3);
      norm(prefix + part + "_norm", kHidden, norms_);
    }
    attention(prefix + Name{"attn.", "attn_"});
    const size_t ratio = compress_ratio(layer);
    if (ratio > 0) compressor(prefix + Name{"attn.", "attn_"}, ratio, kHeadSize);
    if (ratio == kIndexedRatio) indexer(prefix + Name{"attn.indexer", "indexer"});
    mixture(prefix, layer < kHashLayers);
  }

  void attention(const Name& prefix) {
    constexpr size_t kQueries = kHeads * kHeadSize;
    constexpr size_t kOutputs = kOutputGroups * kOutputRank;
    matrix(prefix + Name{"wq_a", "q_a"}, {kQueryRank, kHidden}, mix_.usual);
    norm(prefix + Name{"q_norm", "q_a_norm"}, kQueryRank, norms_);
    matrix(prefix + Name{"wq_b", "q_b"}, {kQueries, kQueryRank}, mix_.usual);
    matrix(prefix + Name{"wkv", "kv"}, {kHeadSize, kHidden}, mix_.usual);
    norm(prefix + Name{"kv_norm", "kv_a_norm"}, kHeadSize, norms_);
    bare(prefix + Name{"attn_sink", "sinks"}, {kHeads}, kF32, {0, 0.5F});
    matrix(prefix + Name{"wo_a", "output_a"}, {kOutputs, kQueries / kOutputGroups}, mix_.usual);
    matrix(prefix + Name{"wo_b", "output_b"}, {kHidden, kOutputs}, mix_.usual);
  }

  void compressor(const Name& owner, size_t ratio, size_t size) {
    const Name prefix = owner + Name{"compressor.", "compressor_"};
    const size_t width = ratio == kIndexedRatio ? 2 * size : size;  // those blocks overlap
    matrix(prefix + Name{"wkv", "kv"}, {width, kHidden}, mix_.compressor);
    matrix(prefix + Name{"wgate", "gate"}, {width, kHidden}, mix_.compressor);
    bare(prefix + "ape", {ratio, width}, mix_.precise, {0, 0.5F});
    norm(prefix + "norm", size, norms_);
  }

  void indexer(const Name& name) {
    matrix(name + Name{".wq_b", ".attn_q_b"}, {kIndexHeads * kIndexSize, kQueryRank},
           mix_.index_query);
    matrix(name + Name{".weights_proj", ".proj"}, {kIndexHeads, kHidden}, mix_.compressor);
    compressor(name + Name{".", "_"}, kIndexedRatio, kIndexSize);
  }

  void mixture(const Name& layer, bool hashed) {
    const Name prefix = layer + Name{"ffn.", "ffn_"};
    matrix(prefix + Name{"gate", "gate_inp"}, {experts_, kHidden}, mix_.router);
    if (hashed) {
      bare(prefix + Name{"gate.tid2eid", "gate_tid2eid"}, {kVocabulary, kTopK}, kF32, {}).ids =
          Ids{experts_, is_gguf() ? sizeof(int32_t) : sizeof(int64_t)};
    } else {
      router_bias(layer + Name{"ffn.gate.bias", "exp_probs_b.bias"}, experts_);
    }
    const auto names = [&](std::string owner, const char* gguf_suffix) {
      const Name start = prefix + Name{std::move(owner), ""};
      const Name end{"", gguf_suffix};
      return Projections{start + Name{"w1", "gate"} + end, start + Name{"w3", "up"} + end,
                         start + Name{"w2", "down"} + end};
    };
    feed_forward(names("shared_experts.", "_shexp"),
                 {kHidden, kExpertWidth, mix_.usual, mix_.usual});
    experts(experts_, {kHidden, kExpertWidth, mix_.expert_up, mix_.expert_down},
            [&](size_t i) { return names(fmt::format("experts.{}.", i), "_exps"); });
  }

  void mtp_input(const Name& prefix) {
    for (const char* source : {"e", "h"}) {
      matrix(prefix + source + "_proj", {kHidden, kHidden}, mix_.usual);
      norm(prefix + source + "norm", kHidden, norms_);
    }
  }

  void dspark_extras(const Name& prefix, size_t index) {
    if (index == 0) {
      matrix(prefix + "main_proj", {kHidden, 3 * kHidden}, mix_.usual);
      norm(prefix + "main_norm", kHidden, norms_);
    } else if (index + 1 == blocks(Draft::kDspark)) {
      matrix(prefix + "markov_head.markov_w1", {kVocabulary, kMarkovRank}, {});
      matrix(prefix + "markov_head.markov_w2", {kVocabulary, kMarkovRank}, {});
      matrix(prefix + "confidence_head.proj", {1, kHidden + kMarkovRank}, {});
    }
  }

  Mix mix_;
  size_t experts_;
  Encoding norms_;
};

Vocabulary vocabulary() {
  return {kVocabulary,
          "joyai-llm",
          {{0, "<｜begin▁of▁sentence｜>", true, "bos"},
           {1, "<｜end▁of▁sentence｜>", true, "eos"},
           {128803, "<｜User｜>", false},
           {128804, "<｜Assistant｜>", false},
           {128821, "<think>", false},
           {128822, "</think>", false},
           {128825, "｜DSML｜", false}}};
}

Json config(const Cut& cut, Draft draft) {
  Json result{{"architectures", Json::array({"DeepseekV4ForCausalLM"})},
              {"model_type", "deepseek_v4"},
              {"torch_dtype", "bfloat16"},
              {"expert_dtype", "fp4"},
              {"quantization_config", block_fp8_config()},
              {"num_hidden_layers", cut.layers},
              {"num_nextn_predict_layers", cut.has_draft ? 1 : 0},  // even for DSpark's three
              {"hidden_size", kHidden},
              {"hidden_act", "silu"},
              {"vocab_size", kVocabulary},
              {"bos_token_id", 0},
              {"eos_token_id", 1},
              {"tie_word_embeddings", false},
              {"max_position_embeddings", kContext},
              {"rms_norm_eps", 1e-6},
              {"hc_mult", kStreams},
              {"hc_sinkhorn_iters", kSinkhornRounds},
              {"hc_eps", 1e-6},
              {"num_attention_heads", kHeads},
              {"num_key_value_heads", 1},
              {"head_dim", kHeadSize},
              {"qk_rope_head_dim", kRotary},
              {"q_lora_rank", kQueryRank},
              {"o_groups", kOutputGroups},
              {"o_lora_rank", kOutputRank},
              {"sliding_window", kWindow},
              {"compress_ratios", compress_ratios(cut, draft)},
              {"rope_theta", 10'000},
              {"compress_rope_theta", 160'000},
              {"rope_scaling",
               {{"type", "yarn"},
                {"factor", kContext / kTrainedContext},
                {"original_max_position_embeddings", kTrainedContext},
                {"beta_fast", 32},
                {"beta_slow", 1}}},
              {"index_n_heads", kIndexHeads},
              {"index_head_dim", kIndexSize},
              {"index_topk", kIndexTopK},
              {"num_hash_layers", cut.kept_of(kHashLayers)},
              {"moe_intermediate_size", kExpertWidth},
              {"n_routed_experts", cut.experts},
              {"n_shared_experts", 1},
              {"num_experts_per_tok", kTopK},
              {"topk_method", "noaux_tc"},
              {"scoring_func", "sqrtsoftplus"},
              {"norm_topk_prob", true},
              {"routed_scaling_factor", 1.5},
              {"swiglu_limit", 10.0}};
  result["quantization_config"]["scale_fmt"] = "ue8m0";
  if (draft == Draft::kDspark) {
    result.update({{"dspark_block_size", 5},
                   {"dspark_noise_token_id", 128799},
                   {"dspark_markov_rank", kMarkovRank}});
    if (cut.has_draft) result["dspark_target_layer_ids"] = {kLayers - 3, kLayers - 2, kLayers - 1};
  }
  return result;
}

// Both converters write these, and `own` are the keys that only one does.
Json metadata(const Cut& cut, Draft draft, const Json& own) {
  Json settings{{"block_count", cut.layers},
                {"context_length", kContext},
                {"embedding_length", kHidden},
                {"hyper_connection.count", kStreams},
                {"hyper_connection.sinkhorn_iterations", kSinkhornRounds},
                {"hyper_connection.epsilon", 1e-6},
                {"attention.layer_norm_rms_epsilon", 1e-6},
                {"attention.head_count", kHeads},
                {"attention.head_count_kv", 1},
                {"attention.key_length", kHeadSize},
                {"attention.value_length", kHeadSize},
                {"attention.q_lora_rank", kQueryRank},
                {"attention.output_group_count", kOutputGroups},
                {"attention.output_lora_rank", kOutputRank},
                {"attention.sliding_window", kWindow},
                {"attention.compress_ratios", compress_ratios(cut, draft)},
                {"attention.compress_rope_freq_base", 160'000.0},
                {"attention.indexer.head_count", kIndexHeads},
                {"attention.indexer.key_length", kIndexSize},
                {"attention.indexer.top_k", kIndexTopK},
                {"rope.dimension_count", kRotary},
                {"rope.freq_base", 10'000.0},
                {"rope.scaling.type", "yarn"},
                {"rope.scaling.factor", double{kContext} / kTrainedContext},
                {"rope.scaling.original_context_length", kTrainedContext},
                {"rope.scaling.yarn_beta_fast", 32.0},
                {"rope.scaling.yarn_beta_slow", 1.0},
                {"hash_layer_count", cut.kept_of(kHashLayers)},
                {"expert_feed_forward_length", kExpertWidth},
                {"expert_count", cut.experts},
                {"expert_shared_count", 1},
                {"expert_used_count", kTopK},
                {"expert_gating_func", 4},
                {"expert_weights_norm", true},
                {"expert_weights_scale", 1.5},
                {"swiglu_clamp_exp", std::vector(cut.layers, 10.0)}};
  settings.update(own);
  return gguf_metadata("deepseek4", settings);
}

Recipe folder(const Cut& cut, Draft draft, Encoding expert) {
  Recipe recipe{Container::kSafetensors, config(cut, draft)};
  if (expert == kNvfp4) {
    recipe.config["quantization_config"].update(
        {{"quant_algo", "MIXED_PRECISION"}, {"moe_quant_algo", "NVFP4"}, {"group_size", 16}});
  }
  recipe.shards = Tensors(cut, draft, recipe.container, published(expert)).shards;
  add_vocabulary(recipe, vocabulary());
  return recipe;
}

Recipe one_gguf(const Cut& cut, Draft draft, const Mix& mix, const Json& own_keys) {
  Recipe recipe{Container::kGguf, metadata(cut, draft, own_keys), {Shard{}}};
  for (Shard& shard : Tensors(cut, draft, recipe.container, mix).shards) {
    std::ranges::move(shard.tensors, std::back_inserter(recipe.shards.front().tensors));
  }
  add_vocabulary(recipe, vocabulary());
  return recipe;
}

Recipe by_unsloth(const Cut& cut, Draft draft) {
  Recipe recipe =
      one_gguf(cut, draft, unsloth(), {{"swiglu_clamp_shexp", std::vector(cut.layers, 10.0)}});
  recipe.shards = split_like_unsloth(std::move(recipe.shards.front().tensors));
  return recipe;
}

// These files announce a draft head that they neither hold nor count among their blocks.
Recipe by_antirez(const Cut& cut, Draft draft, Encoding up, Encoding down) {
  return one_gguf(cut, draft, antirez(up, down),
                  {{"vocab_size", kVocabulary}, {"nextn_predict_layers", 1}});
}

NamedModel model(std::string_view name, Draft draft) {
  return {name,
          kLayers,
          kExperts,
          kTopK,
          nullptr,
          {{"fp4", [=](const Cut& cut) { return folder(cut, draft, kFp4); }},
           {"nvfp4", [=](const Cut& cut) { return folder(cut, draft, kNvfp4); }},
           {"mxfp4", [=](const Cut& cut) { return by_unsloth(cut, draft); }},
           {"iq2_xxs", [=](const Cut& cut) { return by_antirez(cut, draft, kIq2Xxs, kQ2K); }},
           {"q4_k", [=](const Cut& cut) { return by_antirez(cut, draft, kQ4K, kQ4K); }}}};
}

}  // namespace

NamedModel deepseek_v4_flash() { return model("deepseek-v4-flash", Draft::kMtp); }
NamedModel deepseek_v4_flash_0731() { return model("deepseek-v4-flash-0731", Draft::kDspark); }

}  // namespace spillway::synth
