#pragma once

#include <cstddef>

#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// Makes one normalised vector of each block of tokens. A block under way is recurrent state.
class Compressor {
 public:
  // The bias of `shape` is left out.
  Compressor(BuildContext& build, const Name& module, const Compression& shape, RmsNorm::Style norm,
             Scratch& scratch);

  void project(const Tile& tile, Rows x) const;
  // After project(). Returns a row, which the caller may change, for each block that ends.
  Rows advance(const Tile& tile, const Segment& segment) const;

 private:
  Compression shape_;
  Linear value_proj_;
  Linear score_proj_;
  const Vector& bias_;
  RmsNorm norm_;
  StateRegion state_;
  Temporary values_;
  Temporary scores_;
  Temporary results_;
};

}  // namespace spillway
