#include "models/families/decoder.h"

#include <utility>

#include "base/error.h"
#include "models/layers/pre_norm_block.h"
#include "models/layers/rotary.h"

namespace spillway {
namespace {

constexpr size_t kMaxLayers = 1024;

// A GGUF counts its draft heads among its layers.
size_t count_layers(const Config& config) {
  const size_t blocks = config.size({"num_hidden_layers", "block_count"}, {}, kMaxLayers);
  return blocks - config.count({"", "nextn_predict_layers"}, blocks - 1);
}

}  // namespace

Decoder::Decoder(Blueprint& plan)
    : norm{plan.config.number({"rms_norm_eps", "attention.layer_norm_rms_epsilon"})},
      plan_(plan),
      prefix_("model."),
      layers_(count_layers(plan.config)) {
  // Checkpoints with a vision tower keep the text model one level down.
  if (plan.weights.contains({"model.language_model.embed_tokens.weight", ""})) {
    prefix_ = "model.language_model.";
  }
  const std::string activation = plan.config.text({"hidden_act", ""}, "silu");
  if (activation != "silu") plan.config.refuse(fmt::format("the activation '{}'", activation));
  plan.shape.hidden = plan.config.size({"hidden_size", "embedding_length"});
}

Name Decoder::layer(size_t index) const {
  return {fmt::format("{}layers.{}.", prefix_, index), fmt::format("blk.{}.", index)};
}

void Decoder::add_layer(std::unique_ptr<Layer> mixer, std::unique_ptr<Layer> feed_forward) {
  const Name name = layer(plan_.layers.first + blocks_.size() / 2);
  const auto add = [&](const Name& norm_name, std::unique_ptr<Layer> inner) {
    const RmsNorm input_norm(plan_.weights, name + norm_name, plan_.shape.hidden, norm);
    blocks_.push_back(
        std::make_unique<PreNormBlock>(input_norm, std::move(inner), residual_factor));
  };
  add({"input_layernorm", "attn_norm"}, std::move(mixer));
  add({"post_attention_layernorm", gguf_feed_forward_norm}, std::move(feed_forward));
}

Network Decoder::finish() {
  const Config& config = plan_.config;
  Weights& weights = plan_.weights;
  const size_t hidden = plan_.shape.hidden;
  const Name embedding{prefix_ + "embed_tokens", "token_embd"};
  const size_t vocabulary = weights.rows(embedding + ".weight");
  Network network{
      .embedding = {weights.locate(embedding + ".weight", vocabulary, hidden), embedding_factor},
      .blocks = std::move(blocks_),
      .layers = layers_,
      .context = context_length(config),
  };
  if (plan_.layers.end) return network;

  plan_.shape.vocabulary = vocabulary;
  const Name head{"lm_head", "output"};
  const bool tied = !weights.contains(head + ".weight") &&
                    config.flag({"tie_word_embeddings", ""}, config.is_gguf());
  RmsNorm::Style final_style = norm;
  final_style.factor = logit_factor;
  network.head.emplace(RmsNorm(weights, {prefix_ + "norm", "output_norm"}, hidden, final_style),
                       Linear(weights, tied ? embedding : head, vocabulary, hidden));
  return network;
}

}  // namespace spillway
