#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/function_ref.h"
#include "models/build_context.h"
#include "models/forward_context.h"

namespace spillway {

// Values that a layer needs for each row of a tile, while it works on that tile.
struct Temporary {
  size_t offset = 0;
  size_t width = 0;

  Rows in(const Tile& tile) const {
    return Rows::dense(tile.scratch + offset * tile.rows, tile.rows, width);
  }
};

// Lays out one layer's temporaries. Every layer reuses the same memory.
class Scratch {
 public:
  explicit Scratch(BatchShape& shape) : shape_(shape) {}

  Temporary add(size_t width) {
    const size_t offset = std::exchange(used_, used_ + width);
    shape_.scratch = std::max(shape_.scratch, used_);
    return {offset, width};
  }

 private:
  BatchShape& shape_;
  size_t used_ = 0;
};

// y = f(x), with a row of each for every token of the batch.
class Sublayer {
 public:
  virtual ~Sublayer() = default;
  // Called before any layer runs, to start the reads that the tokens alone call for.
  virtual void prefetch_known(const ForwardContext& /*pass*/) const {}
  // Called before the layer that precedes it runs. `rough_x` computes x as if that did nothing.
  virtual void prefetch_predicted(const ForwardContext& /*pass*/,
                                  FunctionRef<Rows()> /*rough_x*/) const {}
  virtual void forward(const ForwardContext& pass, Rows x, Rows y) const = 0;
  // Leaves the state that forward() would, and no result.
  virtual void update_state(const ForwardContext& pass, Rows x) const {
    forward(pass, x, pass.output);
  }
};

// A layer that never needs more than one tile at a time.
class TiledSublayer : public Sublayer {
 public:
  void forward(const ForwardContext& pass, Rows x, Rows y) const final {
    for (const Tile& tile : pass.tiles) forward_tile(tile, tile.of(x), tile.of(y));
  }
  virtual void forward_tile(const Tile& tile, Rows x, Rows y) const = 0;
};

}  // namespace spillway
