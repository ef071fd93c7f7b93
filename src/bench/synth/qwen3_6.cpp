#include <fmt/format.h>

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

struct Sizes {
  size_t layers, hidden, heads, kv_heads, value_heads;
  size_t width;    // of the dense feed-forward, or of each expert and the shared one
  size_t experts;  // 0: dense
  bool has_draft = false;
};

constexpr Sizes k35B{40, 2048, 16, 2, 32, 512, 256};
constexpr Sizes k27B{64, 5120, 24, 4, 48, 17408, 0};
constexpr size_t kVocabulary = 248320;
constexpr size_t kContext = 262144;
constexpr size_t kHeadSize = 256;
constexpr size_t kKeyHeads = 16;
constexpr size_t kStateSize = 128;
constexpr size_t kTaps = 4;
constexpr size_t kTopK = 8;
constexpr size_t kAttentionInterval = 4;

bool has_attention(size_t layer) { return (layer + 1) % kAttentionInterval == 0; }

// How a release stores one layer, and the matrices outside the layers.
struct Mix {
  Storage embedding, head;
  Storage mixer, values, rates;  // `values` make V; `rates` are the DeltaNet's a and b
  Storage up, down, expert_up, expert_down;
};
using MixOfLayer = Mix (*)(size_t layer);

Mix mix(Storage embedding, Storage head, Storage mixer, Storage rates, Storage ffn) {
  return {embedding, head, mixer, mixer, rates, ffn, ffn, ffn, ffn};
}

Mix bf16(size_t /*layer*/) { return {}; }
Mix fp8(size_t /*layer*/) { return mix({kBf16}, {kBf16}, {kFp8, kBf16}, {kBf16}, {kFp8, kBf16}); }
Mix nvfp4(size_t /*layer*/) { return mix({kBf16}, {kNvfp4}, {kFp8}, {kBf16}, {kNvfp4}); }
Mix q8_0(size_t /*layer*/) { return mix({kQ8_0}, {kQ8_0}, {kQ8_0}, {kQ8_0}, {kQ8_0}); }

// Unsloth's UD-Q4_K_M. It has three layers of Q6_K; these are the three that its UD-IQ2_M favours.
Mix q4_k_m_35b(size_t layer) {
  Mix result = mix({kQ8_0}, {kQ6K}, {kQ8_0}, {kF32}, {kQ8_0});
  result.expert_up = {kQ4K};
  result.expert_down = {layer == 34 || layer >= 38 ? kQ6K : kQ5K};
  return result;
}

// llama-quantize's: more bits in the first and last eighth of the layers, and every third between.
Mix q4_k_m_27b(size_t layer) {
  Mix result = mix({kQ4K}, {kQ6K}, {kQ4K}, {kQ4K}, {kQ4K});
  if (layer < 8 || layer >= 56 || layer % 3 == 1) result.values = result.down = {kQ6K};
  return result;
}

class Tensors : public TensorList {
 public:
  Tensors(const Sizes& sizes, size_t first, Container container, MixOfLayer mix_of)
      : TensorList(container), sizes_(sizes), floats_(is_gguf() ? kF32 : kBf16) {
    const Name model{"model.language_model.", ""};
    embedding(model + Name{"embed_tokens", "token_embd"}, kVocabulary, sizes.hidden,
              mix_of(0).embedding);
    for (size_t i = 0; i < sizes.layers; ++i) {
      const Name layer = model + Name{fmt::format("layers.{}.", i), fmt::format("blk.{}.", i)};
      mix_ = mix_of(first + i);
      decoder_layer(layer, has_attention(i));
    }
    offset_norm(model + Name{"norm", "output_norm"}, sizes.hidden);
    matrix({"lm_head", "output"}, {kVocabulary, sizes.hidden}, mix_.head);
    if (sizes.has_draft) draft_head();
  }

 private:
  void decoder_layer(const Name& layer, bool attends) {
    offset_norm(layer + Name{"input_layernorm", "attn_norm"}, sizes_.hidden);
    attends ? attention(layer + Name{"self_attn.", "attn_"})
            : delta_net(layer + Name{"linear_attn.", ""});
    offset_norm(layer + Name{"post_attention_layernorm", "post_attention_norm"}, sizes_.hidden);
    const Name mlp = layer + Name{"mlp.", "ffn_"};
    sizes_.experts > 0 ? mixture(mlp) : feed_forward(projections(mlp), always_used());
  }

  // It is stored as the last layer is.
  void draft_head() {
    const Name layer{"mtp.layers.0.", fmt::format("blk.{}.", sizes_.layers)};
    const Name own{"mtp.", layer.gguf + "nextn."};
    decoder_layer(layer, true);
    offset_norm(own + Name{"pre_fc_norm_embedding", "enorm"}, sizes_.hidden);
    offset_norm(own + Name{"pre_fc_norm_hidden", "hnorm"}, sizes_.hidden);
    matrix(own + Name{"fc", "eh_proj"}, {sizes_.hidden, 2 * sizes_.hidden}, mix_.embedding);
    offset_norm(own + Name{"norm", "shared_head_norm"}, sizes_.hidden);
  }

  FeedForward always_used() const { return {sizes_.hidden, sizes_.width, mix_.up, mix_.down}; }

  // The model adds 1 to these weights, which a GGUF has done already.
  void offset_norm(const Name& module, size_t size) {
    norm(module, size, floats_, is_gguf() ? 1 : 0);
  }

  void attention(const Name& prefix) {
    const size_t queries = sizes_.heads * kHeadSize;
    const size_t keys = sizes_.kv_heads * kHeadSize;
    matrix(prefix + Name{"q_proj", "q"}, {2 * queries, sizes_.hidden}, mix_.mixer);  // and gates
    matrix(prefix + Name{"k_proj", "k"}, {keys, sizes_.hidden}, mix_.mixer);
    matrix(prefix + Name{"v_proj", "v"}, {keys, sizes_.hidden}, mix_.values);
    matrix(prefix + Name{"o_proj", "output"}, {sizes_.hidden, queries}, mix_.mixer);
    offset_norm(prefix + "q_norm", kHeadSize);
    offset_norm(prefix + "k_norm", kHeadSize);
  }

  void delta_net(const Name& prefix) {
    const size_t heads = sizes_.value_heads;
    const size_t values = heads * kStateSize;
    const size_t channels = 2 * kKeyHeads * kStateSize + values;
    matrix(prefix + Name{"in_proj_qkv", "attn_qkv"}, {channels, sizes_.hidden}, mix_.values);
    matrix(prefix + Name{"in_proj_z", "attn_gate"}, {values, sizes_.hidden}, mix_.mixer);
    matrix(prefix + Name{"in_proj_a", "ssm_alpha"}, {heads, sizes_.hidden}, mix_.rates);
    matrix(prefix + Name{"in_proj_b", "ssm_beta"}, {heads, sizes_.hidden}, mix_.rates);
    matrix(prefix + Name{"out_proj", "ssm_out"}, {sizes_.hidden, values}, mix_.mixer);
    floats(prefix + Name{"conv1d", "ssm_conv1d"} + ".weight",
           is_gguf() ? std::vector{channels, kTaps} : std::vector<size_t>{channels, 1, kTaps},
           floats_, {0, unit_gain(kTaps)});
    // A GGUF holds -exp(A_log).
    floats(prefix + Name{"A_log", "ssm_a"}, {heads}, floats_, {is_gguf() ? -1.0F : 0.0F, 0.1F});
    floats(prefix + Name{"dt_bias", "ssm_dt.bias"}, {heads}, floats_, {-2, 0.5F});
    norm(prefix + Name{"norm", "ssm_norm"}, kStateSize, floats_);
  }

  void mixture(const Name& prefix) {
    const size_t count = sizes_.experts;
    const size_t hidden = sizes_.hidden;
    const size_t width = sizes_.width;
    matrix(prefix + Name{"gate", "gate_inp"}, {count, hidden}, {floats_});
    matrix(prefix + Name{"shared_expert_gate", "gate_inp_shexp"},
           is_gguf() ? std::vector{hidden} : std::vector<size_t>{1, hidden}, {floats_});
    feed_forward(projections(prefix + Name{"shared_expert.", ""}, "_shexp"), always_used());
    if (mix_.expert_up.encoding == kBf16) {
      const auto fused = [&](const char* name, size_t rows, size_t cols) {
        floats(prefix + name, {count, rows, cols}, kBf16, {0, unit_gain(cols)}).hole_from =
            Holes::kExperts;
      };
      fused("experts.gate_up_proj", 2 * width, hidden);
      fused("experts.down_proj", hidden, width);
    } else {
      experts(count, {hidden, width, mix_.expert_up, mix_.expert_down}, [&](size_t i) {
        return projections(prefix + Name{fmt::format("experts.{}.", i), ""}, "_exps");
      });
    }
  }

  Sizes sizes_;
  Encoding floats_;  // for what no release quantises
  Mix mix_;
};

Json config(const Sizes& sizes) {
  const bool dense = sizes.experts == 0;
  const std::string type = dense ? "qwen3_5" : "qwen3_5_moe";
  Json text{{"model_type", type + "_text"},
            {"dtype", "bfloat16"},
            {"num_hidden_layers", sizes.layers},
            {"hidden_size", sizes.hidden},
            {"vocab_size", kVocabulary},
            {"max_position_embeddings", kContext},
            {"rms_norm_eps", 1e-6},
            {"num_attention_heads", sizes.heads},
            {"num_key_value_heads", sizes.kv_heads},
            {"head_dim", kHeadSize},
            {"rope_parameters",
             {{"mrope_interleaved", true},
              {"mrope_section", {11, 11, 10}},
              {"partial_rotary_factor", 0.25},
              {"rope_theta", 10'000'000},
              {"rope_type", "default"}}},
            {"linear_num_key_heads", kKeyHeads},
            {"linear_num_value_heads", sizes.value_heads},
            {"linear_key_head_dim", kStateSize},
            {"linear_value_head_dim", kStateSize},
            {"linear_conv_kernel_dim", kTaps},
            {dense ? "intermediate_size" : "moe_intermediate_size", sizes.width}};
  if (!dense) {
    text.update({{"shared_expert_intermediate_size", sizes.width},
                 {"num_experts", sizes.experts},
                 {"num_experts_per_tok", kTopK}});
  }
  if (sizes.has_draft) text["mtp_num_hidden_layers"] = 1;
  for (size_t i = 0; i < sizes.layers; ++i) {
    text["layer_types"].push_back(has_attention(i) ? "full_attention" : "linear_attention");
  }
  const char* architecture =
      dense ? "Qwen3_5ForConditionalGeneration" : "Qwen3_5MoeForConditionalGeneration";
  return {{"architectures", Json::array({architecture})},
          {"model_type", type},
          {"tie_word_embeddings", false},
          {"text_config", text}};
}

Json metadata(const Sizes& sizes) {
  const bool dense = sizes.experts == 0;
  Json settings{{"block_count", sizes.layers + (sizes.has_draft ? 1 : 0)},
                {"embedding_length", sizes.hidden},
                {"context_length", kContext},
                {"full_attention_interval", kAttentionInterval},
                {"attention.layer_norm_rms_epsilon", 1e-6},
                {"attention.head_count", sizes.heads},
                {"attention.head_count_kv", sizes.kv_heads},
                {"attention.key_length", kHeadSize},
                {"attention.value_length", kHeadSize},
                {"rope.freq_base", 1e7},
                {"rope.dimension_count", kHeadSize / 4},
                {"rope.dimension_sections", {11, 11, 10, 0}},
                {"ssm.group_count", kKeyHeads},
                {"ssm.time_step_rank", sizes.value_heads},
                {"ssm.state_size", kStateSize},
                {"ssm.inner_size", sizes.value_heads * kStateSize},
                {"ssm.conv_kernel", kTaps},
                {dense ? "feed_forward_length" : "expert_feed_forward_length", sizes.width}};
  if (!dense) {
    settings.update({{"expert_shared_feed_forward_length", sizes.width},
                     {"expert_count", sizes.experts},
                     {"expert_used_count", kTopK}});
  }
  if (sizes.has_draft) settings["nextn_predict_layers"] = 1;
  return gguf_metadata(dense ? "qwen35" : "qwen35moe", settings);
}

Recipe recipe(Sizes sizes, const Cut& cut, Container container, MixOfLayer mix_of) {
  sizes.layers = cut.layers;
  sizes.experts = cut.experts;
  sizes.has_draft = cut.adds_draft;
  std::vector<RandomTensor> tensors = Tensors(sizes, cut.first, container, mix_of).take();
  if (container == Container::kGguf) {
    Recipe result{container, metadata(sizes), {{std::move(tensors)}}};
    const NamedToken end{.id = kVocabulary - 1, .text = "<|endoftext|>", .role = "eos"};
    add_vocabulary(result, {kVocabulary,
                            "qwen35",
                            {end,
                             {248'045, "<|im_start|>"},
                             {248'046, "<|im_end|>", true, "eot"},
                             {248'058, "<tool_call>", false},
                             {248'059, "</tool_call>", false},
                             {248'066, "<tool_response>", false},
                             {248'067, "</tool_response>", false},
                             {248'068, "<think>", false},
                             {248'069, "</think>", false}}});
    result.config["tokenizer.ggml.bos_token_id"] = end.id;
    return result;
  }
  Recipe result{container, config(sizes)};
  if (Json quantization = quantization_config(tensors); !quantization.is_null()) {
    result.config["quantization_config"] = std::move(quantization);
  }
  result.shards = split_in_order(std::move(tensors), 4 * kGiB);
  return result;
}

NamedModel model(std::string_view name, const Sizes& sizes, MixOfLayer q4_k_m) {
  using enum Container;
  const auto release = [&](std::string_view encoding, Container container, MixOfLayer mix_of) {
    return Release{encoding, [=](const Cut& cut) { return recipe(sizes, cut, container, mix_of); }};
  };
  return {name,
          sizes.layers,
          sizes.experts,
          sizes.experts > 0 ? kTopK : 0,
          [](size_t layer) { return layer % kAttentionInterval == 0; },
          {release("bf16", kSafetensors, bf16), release("fp8", kSafetensors, fp8),
           release("nvfp4", kSafetensors, nvfp4), release("q4_k_m", kGguf, q4_k_m),
           release("q8_0", kGguf, q8_0)},
          /*draft_is_optional=*/true};
}

}  // namespace

// Both without the vision tower.
NamedModel qwen3_6_35b_a3b() { return model("qwen3.6-35b-a3b", k35B, q4_k_m_35b); }
NamedModel qwen3_6_27b() { return model("qwen3.6-27b", k27B, q4_k_m_27b); }

}  // namespace spillway::synth
