#include "models/families/decoder.h"
#include "models/families/families.h"
#include "models/layers/attention.h"
#include "models/layers/feed_forward.h"

namespace spillway {

Network build_llama(BuildContext& build) {
  Decoder decoder(build);
  // A GGUF of Mixtral calls itself llama too.
  if (build.config.count({"", "expert_count"}) > 0) build.config.refuse("Llama with experts");
  // Converting to GGUF reorders the rows of each query and key head.
  const auto attention = Attention::Spec::read(
      build, build.config.is_gguf() ? Rope::Pairing::kAdjacent : Rope::Pairing::kHalves);

  for (const size_t i : decoder.layers()) {
    const Name layer = decoder.layer(i);
    auto mixer = std::make_unique<Attention>(build, layer, attention);
    auto mlp = std::make_unique<FeedForward>(build, FeedForward::Spec::dense(build.config, layer));
    decoder.add_layer(std::move(mixer), std::move(mlp));
  }
  return decoder.finish();
}

}  // namespace spillway
