#pragma once

#include <cstddef>
#include <span>

#include "base/token.h"
#include "device/device.h"
#include "experts/expert_pool.h"
#include "models/step.h"
#include "state/sequence.h"

// A Step as layers see it. All its tokens go through one layer before the next, so the experts
// pass once. Within a layer they go in tiles, so that only a few buffers need a row for each.
namespace spillway {

// Rows of a tile that are consecutive tokens of one sequence.
struct Segment {
  Sequence* sequence;
  size_t position;
  size_t first_row;
  size_t rows;
  Sequence* snapshot;    // if set, wants the fixed state as these rows leave it
  const Branch* branch;  // if set, these rows start there, and are the first of their tile

  Rows of(Rows tile_rows) const { return tile_rows.slice(first_row, rows); }
};

struct Tile {
  Device& device;
  size_t first_row;
  size_t rows;
  std::span<const Segment> segments;
  float* scratch;

  Rows of(Rows step_rows) const { return step_rows.slice(first_row, rows); }

  // The fixed state to advance over a segment. A layer asks once for each.
  float* resume(const Segment& segment, StateRegion region) const {
    float* state = segment.sequence->fixed(region);
    if (segment.branch && segment.branch->snapshot) {
      device.copy(segment.branch->snapshot->fixed(region), state, region.bytes);
    } else if (segment.branch) {
      device.zero(state, region.bytes);
    }
    return state;
  }
  // A layer calls this once it has advanced its fixed state over a segment.
  void snapshot(const Segment& segment, StateRegion region) const {
    if (!segment.snapshot) return;
    device.copy(segment.sequence->fixed(region), segment.snapshot->fixed(region), region.bytes);
  }
};

struct Pass {
  Device& device;
  ExpertPool& experts;
  const Step::OnRoutes& on_routes;
  std::span<const Token> tokens;
  std::span<const Tile> tiles;
  // One row for each token. Only the first two last from one block to the next.
  Rows residual;
  Rows carried;  // for a family's own use
  Rows input;
  Rows output;
  std::span<Route> routes;

  // What one stage hands to the next.
  std::span<float> lasting() const { return {residual.data, input.data}; }
};

}  // namespace spillway
