#pragma once

#include <cstddef>

#include "models/network.h"

namespace spillway {

// Consecutive layers of a model, on one device. Constructing it reads only headers.
struct Stage {
  // Its routed layers are added to `experts`.
  Stage(const Checkpoint& checkpoint, const Config& config, size_t index, LayerRange layers,
        Device& on, ExpertCatalog& experts, WeightOptions options, KvType kv = KvType::kFloat)
      : device(on),
        first_routed_layer(experts.layers()),
        weights(checkpoint, options),
        state(index),
        network(build({config, layers, device, weights, state, experts, shape, kv})) {}

  Device& device;
  size_t first_routed_layer;
  Weights weights;
  StateLayout state;
  BatchShape shape;
  Network network;

 private:
  static Network build(BuildContext build) { return build_network(build); }
};

}  // namespace spillway
