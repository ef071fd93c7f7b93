#include "models/families/decoder.h"

#include <utility>

#include "base/error.h"
#include "models/layers/hyper_connected_block.h"
#include "models/layers/pre_norm_block.h"
#include "models/layers/rope_settings.h"

namespace spillway {
namespace {

constexpr size_t kMaxLayers = 1024;

size_t count_blocks(const Config& config) {
  return config.size({"num_hidden_layers", "block_count"}, {}, kMaxLayers);
}

// A GGUF counts its draft heads among its layers, unless they are in another file.
size_t count_layers(const BuildContext& build) {
  const size_t blocks = count_blocks(build.config);
  const size_t layers = blocks - build.config.count({"", "nextn_predict_layers"}, blocks - 1);
  const Name next{"", fmt::format("blk.{}.", layers)};
  const bool is_ordinary = build.weights.contains(next + "attn_norm.weight") &&
                           !build.weights.contains(next + "nextn.eh_proj.weight");
  return is_ordinary ? blocks : layers;
}

}  // namespace

Decoder::Decoder(BuildContext& build)
    : norm{build.config.number({"rms_norm_eps", "attention.layer_norm_rms_epsilon"})},
      plan_(build),
      layers_(count_layers(build)) {
  // Checkpoints with a vision tower keep the text model one level down.
  if (build.weights.contains({"model.language_model.embed_tokens.weight", ""})) {
    names.prefix = "model.language_model.";
  }
  const std::string activation = build.config.text({"hidden_act", ""}, "silu");
  if (activation != "silu") build.config.refuse(fmt::format("the activation '{}'", activation));
  build.shape.hidden = build.config.size({"hidden_size", "embedding_length"});
}

Name Decoder::layer(size_t index) const {
  return {fmt::format("{}layers.{}.", names.prefix, index), fmt::format("blk.{}.", index)};
}

size_t Decoder::vocabulary() const {
  return plan_.weights.rows(embedding() + ".weight", plan_.shape.hidden);
}

std::unique_ptr<Block> Decoder::block(const Name& norm_name, const Name& connection,
                                      std::unique_ptr<Sublayer> inner) {
  const RmsNorm input_norm(plan_.weights, norm_name, plan_.shape.hidden, norm);
  if (!hyper_connections) {
    return std::make_unique<PreNormBlock>(input_norm, std::move(inner), residual_factor);
  }
  return std::make_unique<HyperConnectedBlock>(
      HyperConnection(plan_, connection, *hyper_connections, kStreamWeights), input_norm,
      std::move(inner));
}

std::unique_ptr<Block> Decoder::mixer_block(const Name& layer, std::unique_ptr<Sublayer> mixer) {
  return block(layer + names.mixer_norm, layer + "hc_attn", std::move(mixer));
}

std::unique_ptr<Block> Decoder::feed_forward_block(const Name& layer,
                                                   std::unique_ptr<Sublayer> feed_forward) {
  return block(layer + names.feed_forward_norm, layer + "hc_ffn", std::move(feed_forward));
}

FinalNorm Decoder::final_norm(const Name& norm_name, const Name& connection) {
  RmsNorm::Style style = norm;
  style.factor = logit_factor;
  FinalNorm end{RmsNorm(plan_.weights, norm_name, plan_.shape.hidden, style)};
  if (hyper_connections)
    end.streams.emplace(plan_, connection, *hyper_connections, kResidualStreams);
  return end;
}

void Decoder::add_layer(std::unique_ptr<Sublayer> mixer, std::unique_ptr<Sublayer> feed_forward) {
  const Name name = layer(plan_.layers.first + blocks_.size() / 2);
  blocks_.push_back(mixer_block(name, std::move(mixer)));
  blocks_.push_back(feed_forward_block(name, std::move(feed_forward)));
}

// Not every layer past the last, because a config that counts too few must not pass.
void Decoder::allow_unread_draft_layers() {
  const size_t blocks = count_blocks(plan_.config);
  const Name sign{"eh_proj.weight", "nextn.eh_proj.weight"};
  for (size_t i = layers_; i <= kMaxLayers; ++i) {
    if (i >= blocks && !plan_.weights.contains(layer(i) + sign)) return;
    plan_.weights.allow_unread(layer(i));
  }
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

  allow_unread_draft_layers();
  plan_.shape.vocabulary = tokens;
  const Name head{names.head, "output"};
  const bool tied = !weights.contains(head + ".weight") &&
                    config.flag({"tie_word_embeddings", ""}, config.is_gguf());
  network.head.emplace(final_norm({names.prefix + "norm", "output_norm"}, {"hc_head", "output_hc"}),
                       Linear::output_head(weights, tied ? embedding() : head, tokens, hidden));
  return network;
}

bool Decoder::begin_draft_head(Network& network, const Name& sign) {
  network.stores_draft_head = plan_.weights.contains(sign);
  if (!network.stores_draft_head || !plan_.layers.draft_head) return false;
  // At four bits, GLM-5.2's draft tokens are nearly all wrong.
  plan_.weights.keep_eight_bits();
  plan_.experts.end_main_layers();
  return true;
}

Network::DraftHead Decoder::draft_head(std::unique_ptr<DraftInput> entry, const Name& name,
                                       std::unique_ptr<Sublayer> mixer,
                                       std::unique_ptr<Sublayer> feed_forward,
                                       const Name& norm_name) {
  return {std::move(entry), mixer_block(name, std::move(mixer)),
          feed_forward_block(name, std::move(feed_forward)),
          final_norm(norm_name, name + "hc_head")};
}

}  // namespace spillway
