#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "device/device.h"
#include "experts/expert_pool.h"
#include "models/forward_batch.h"
#include "state/sequence.h"

// A ForwardBatch as layers see it. All its tokens go through one layer before the next, so the
// experts pass once. Within a layer they go in tiles, so that only a few buffers need a row for
// each.
namespace spillway {

// Rows of a tile that are consecutive tokens of one sequence.
struct Segment {
  Sequence* sequence;
  size_t position;
  size_t first_row;
  size_t rows;
  Sequence* snapshot;    // if set, wants the recurrent state as these rows leave it
  const Branch* branch;  // if set, these rows start there, and are the first of their tile

  Rows of(Rows tile_rows) const { return tile_rows.slice(first_row, rows); }
};

struct Tile {
  // An operation on recurrent state, which takes up to `most_rows` of a sequence at a time.
  struct Recurrence {
    StateRegion state;
    std::optional<StateRegion> kv_cache;  // if it also has one
    size_t most_rows = SIZE_MAX;
  };

  Device& device;
  size_t first_row;
  size_t rows;
  std::span<const Segment> segments;  // those of one sequence are neighbours
  float* scratch;

  Rows of(Rows batch_rows) const { return batch_rows.slice(first_row, rows); }

  // The rows of each sequence, with its pages of `kv_cache` if that is given.
  std::vector<SequenceRows> sequences(std::optional<StateRegion> kv_cache = {}) const;
  // Calls `advance` with a part of every sequence until all rows are done, and between the calls
  // takes the snapshots and restores the branches. Without those, one call is enough.
  void advance_recurrent(const Recurrence& recurrence,
                         FunctionRef<void(SequenceBatch)> advance) const;

  // For a layer that goes segment by segment: the recurrent state to advance over one, and what to
  // call once it has.
  float* resume(const Segment& segment, StateRegion region) const;
  void snapshot(const Segment& segment, StateRegion region) const;
};

struct ForwardContext {
  Device& device;
  ExpertPool& experts;
  Phase phase;
  const ForwardBatch::ForceRoutes& force_routes;
  const ForwardBatch::OnRoutes& on_routes;
  std::span<const Token> tokens;
  std::span<const Tile> tiles;
  // One row for each token. Only the first two last from one block to the next.
  Rows residual;
  Rows carried;  // for a family's own use
  Rows input;
  Rows output;
  std::span<Route> routes;
  // The residual may still lack this multiple of `output`, which the next norm adds as it reads.
  mutable std::optional<float> unadded;

  void complete_residual() const;
  // input = rms_norm(residual), which it completes.
  void normalize_residual(const Norm& norm) const;
  // What one stage hands to the next.
  std::span<float> lasting() const { return {residual.data, input.data}; }
};

}  // namespace spillway
