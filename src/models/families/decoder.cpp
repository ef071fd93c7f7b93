#include "models/families/decoder.h"

#include <utility>

#include "base/error.h"
#include "models/layers/pre_norm_block.h"
#include "models/layers/rotary.h"

namespace spillway {
namespace {

constexpr size_t kMaxLayers = 1024;

// A GGUF counts its draft heads among its layers, unless they are in another file.
size_t count_layers(const Blueprint& plan) {
  const size_t blocks = plan.config.size({"num_hidden_layers", "block_count"}, {}, kMaxLayers);
  const size_t layers = blocks - plan.config.count({"", "nextn_predict_layers"}, blocks - 1);
  const Name next{"", fmt::format("blk.{}.", layers)};
  const bool is_ordinary = plan.weights.contains(next + "attn_norm.weight") &&
                           !plan.weights.contains(next + "nextn.eh_proj.weight");
  return is_ordinary ? blocks : layers;
}

}  // namespace

Decoder::Decoder(Blueprint& plan)
    : norm{plan.config.number({"rms_norm_eps", "attention.layer_norm_rms_epsilon"})},
      plan_(plan),
      layers_(count_layers(plan)) {
  // Checkpoints with a vision tower keep the text model one level down.
  if (plan.weights.contains({"model.language_model.embed_tokens.weight", ""})) {
    names.prefix = "model.language_model.";
  }
  const std::string activation = plan.config.text({"hidden_act", ""}, "silu");
  if (activation != "silu") plan.config.refuse(fmt::format("the activation '{}'", activation));
  plan.shape.hidden = plan.config.size({"hidden_size", "embedding_length"});
}

Name Decoder::layer(size_t index) const {
  return {fmt::format("{}layers.{}.", names.prefix, index), fmt::format("blk.{}.", index)};
}

size_t Decoder::vocabulary() const {
  return plan_.weights.rows(embedding() + ".weight", plan_.shape.hidden);
}

void Decoder::add_layer(std::unique_ptr<Layer> mixer, std::unique_ptr<Layer> feed_forward) {
  const Name name = layer(plan_.layers.first + blocks_.size() / 2);
  const auto add = [&](const Name& norm_name, const char* connection,
                       std::unique_ptr<Layer> inner) {
    const RmsNorm input_norm(plan_.weights, name + norm_name, plan_.shape.hidden, norm);
    if (hyper_connections) {
      blocks_.push_back(std::make_unique<HyperConnectedBlock>(
          HyperConnection(plan_, name + connection, *hyper_connections, kStreamWeights), input_norm,
          std::move(inner)));
    } else {
      blocks_.push_back(
          std::make_unique<PreNormBlock>(input_norm, std::move(inner), residual_factor));
    }
  };
  add(names.mixer_norm, "hc_attn", std::move(mixer));
  add(names.feed_forward_norm, "hc_ffn", std::move(feed_forward));
}

Network Decoder::finish() {
  const Config& config = plan_.config;
  Weights& weights = plan_.weights;
  const size_t hidden = plan_.shape.hidden;
  const size_t tokens = vocabulary();
  Network network{
      .embedding = {weights.locate(embedding() + ".weight", tokens, hidden), embedding_factor},
      .blocks = std::move(blocks_),
      .layers = layers_,
      .context = context_length(config),
  };
  if (plan_.layers.end) return network;

  plan_.shape.vocabulary = tokens;
  const Name head{names.head, "output"};
  const bool tied = !weights.contains(head + ".weight") &&
                    config.flag({"tie_word_embeddings", ""}, config.is_gguf());
  RmsNorm::Style final_style = norm;
  final_style.factor = logit_factor;
  Network::Head& end = network.head.emplace(
      RmsNorm(weights, {names.prefix + "norm", "output_norm"}, hidden, final_style),
      Linear(weights, tied ? embedding() : head, tokens, hidden));
  if (hyper_connections) {
    end.streams.emplace(plan_, Name{"hc_head", "output_hc"}, *hyper_connections, kResidualStreams);
  }
  return network;
}

}  // namespace spillway
