#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "models/network.h"

namespace spillway {

// The skeleton that most families share: layers of a token mixer and a feed-forward part, each
// behind an RMS norm, under transformers' and llama.cpp's usual names.
class Decoder {
 public:
  struct Names {
    // In safetensors.
    std::string prefix = "model.";
    std::string embedding = "embed_tokens";
    std::string head = "lm_head";
    // After a layer's name.
    Name mixer_norm{"input_layernorm", "attn_norm"};
    Name feed_forward_norm{"post_attention_layernorm", "ffn_norm"};
  };

  // Reads the sizes that layers need, so it comes before any of them.
  explicit Decoder(BuildContext& build);

  // A family may change these before it adds layers.
  RmsNorm::Style norm;
  Names names;
  std::optional<HyperConnection::Spec> hyper_connections;  // in place of a plain residual
  float embedding_factor = 1;
  float residual_factor = 1;
  float logit_factor = 1;

  // The indexes of those that the family must add.
  auto layers() const {
    return std::views::iota(plan_.layers.first, plan_.layers.end.value_or(layers_));
  }
  // What the names of a layer's tensors start with.
  Name layer(size_t index) const;
  size_t vocabulary() const;

  void add_layer(std::unique_ptr<Sublayer> mixer, std::unique_ptr<Sublayer> feed_forward);
  Network finish();

  // These follow finish(). A draft head that is stored as one more layer has this index.
  size_t draft_layer() const { return layers_; }
  // Whether the family must add one. Only a checkpoint that has one has the tensor `sign`.
  bool begin_draft_head(Network& network, const Name& sign);
  // `name` is its layer's. Under hyper-connections, that has an "hc_head" too.
  Network::DraftHead draft_head(std::unique_ptr<DraftInput> entry, const Name& name,
                                std::unique_ptr<Sublayer> mixer,
                                std::unique_ptr<Sublayer> feed_forward, const Name& norm_name);

 private:
  Name embedding() const { return {names.prefix + names.embedding, "token_embd"}; }
  std::unique_ptr<Block> mixer_block(const Name& layer, std::unique_ptr<Sublayer> mixer);
  std::unique_ptr<Block> feed_forward_block(const Name& layer,
                                            std::unique_ptr<Sublayer> feed_forward);
  std::unique_ptr<Block> block(const Name& norm_name, const Name& connection,
                               std::unique_ptr<Sublayer> inner);
  FinalNorm final_norm(const Name& norm_name, const Name& connection);
  void allow_unread_draft_layers();

  BuildContext& plan_;
  size_t layers_;
  std::vector<std::unique_ptr<Block>> blocks_;
};

}  // namespace spillway
