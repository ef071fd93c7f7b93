#include "models/layers/compressor.h"

namespace spillway {

Compressor::Compressor(BuildContext& build, const Name& module, const Compression& shape,
                       RmsNorm::Style norm, Scratch& scratch)
    : shape_(shape),
      value_proj_(build.weights, module + Name{"wkv", "kv"}, shape.input_width(),
                  build.shape.hidden),
      score_proj_(build.weights, module + Name{"wgate", "gate"}, shape.input_width(),
                  build.shape.hidden),
      bias_(build.weights.vector(module + Name{"ape", "ape.weight"},
                                 shape.ratio * shape.input_width())),
      norm_(build.weights, module + "norm", shape.width, norm),
      state_(build.state.add_recurrent(shape.state_floats() * sizeof(float))),
      values_(scratch.add(shape.input_width())),
      scores_(scratch.add(shape.input_width())),
      results_(scratch.add(shape.width)) {}

void Compressor::project(const Tile& tile, Rows x) const {
  Linear::apply_all(tile.device, x, value_proj_.into(values_.in(tile)),
                    score_proj_.into(scores_.in(tile)));
}

Rows Compressor::advance(const Tile& tile, const Segment& segment) const {
  Compression compression = shape_;
  compression.bias = bias_.data;
  const Rows results =
      segment.of(results_.in(tile)).slice(0, shape_.completed(segment.position, segment.rows));
  tile.device.compress(segment.of(values_.in(tile)), segment.of(scores_.in(tile)), compression,
                       tile.resume(segment, state_), segment.position, results);
  tile.snapshot(segment, state_);
  if (results.count > 0) norm_.apply(tile.device, results, results);
  return results;
}

}  // namespace spillway
