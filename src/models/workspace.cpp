#include "models/workspace.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

size_t activation_bytes(const BatchShape& shape, size_t rows) {
  return rows * ((shape.streams + 2) * shape.hidden + shape.carried) * sizeof(float);
}

size_t scratch_bytes(const BatchShape& shape, size_t rows, size_t tile_rows) {
  return std::min(rows, tile_rows) * shape.scratch * sizeof(float);
}

size_t logit_rows(size_t sequences) { return std::max<size_t>(sequences, 16); }

size_t logit_bytes(const BatchShape& shape, size_t sequences) {
  return logit_rows(sequences) * shape.vocabulary * sizeof(float);
}

}  // namespace

uint64_t Workspace::device_bytes(const BatchShape& shape, size_t rows, size_t sequences,
                                 const DeviceTraits& device) {
  return round_up(activation_bytes(shape, rows), device.allocation_unit) +
         round_up(scratch_bytes(shape, rows, device.tile_rows), device.allocation_unit) +
         round_up(logit_bytes(shape, sequences), device.allocation_unit);
}

uint64_t Workspace::host_bytes(const BatchShape& shape, size_t rows) {
  return rows * (shape.routes * sizeof(Route) + sizeof(Token) + sizeof(Segment) + sizeof(Tile)) +
         (shape.vocabulary + 2 * shape.hidden) * sizeof(float);
}

Workspace::Workspace(Device& device, const BatchShape& shape, size_t rows, size_t sequences)
    : device_(device),
      shape_(shape),
      rows_(rows),
      tile_rows_(device.tile_rows()),
      logit_rows_(logit_rows(sequences)),
      activations_(device.allocate(activation_bytes(shape, rows))),
      scratch_(device.allocate(scratch_bytes(shape, rows, tile_rows_))),
      logits_(device.allocate(logit_bytes(shape, sequences))),
      host_row_(std::max(shape.vocabulary, shape.hidden)),
      routes_(rows * shape.routes) {
  read_buffer_.reserve(shape.hidden * sizeof(float));
  tokens_.reserve(rows);
  segments_.reserve(rows);  // tiles point into it
  tiles_.reserve(rows);
}

Workspace::Lease Workspace::lease() {
  require(!std::exchange(is_leased_, true), "a workspace serves one forward pass at a time");
  return Lease(this);
}

ForwardContext Workspace::begin(const ForwardBatch& batch, ExpertPool& experts,
                                std::optional<size_t> position) {
  tokens_.clear();
  segments_.clear();
  tiles_.clear();
  for (const BatchItem& item : batch.items) add_segments(item, position.value_or(item.position()));

  const size_t rows = tokens_.size();
  float* next = activations_->floats();
  const auto take = [&](size_t width) {
    return Rows::dense(std::exchange(next, next + rows * width), rows, width);
  };
  return {
      .device = device_,
      .experts = experts,
      .phase = batch.phase,
      .force_routes = batch.force_routes,
      .on_routes = batch.on_routes,
      .tokens = tokens_,
      .tiles = tiles_,
      .residual = take(shape_.streams * shape_.hidden),
      .carried = take(shape_.carried),
      .input = take(shape_.hidden),
      .output = take(shape_.hidden),
      .routes = routes_,
  };
}

// A segment ends with its item, with its tile, or at a snapshot.
void Workspace::add_segments(const BatchItem& item, size_t position) {
  require(tokens_.size() + item.tokens.size() <= rows_, "a step is larger than its workspace");
  require(item.outputs <= item.tokens.size(), "a step asks for more logits than it has tokens");
  std::span<const SnapshotRequest> snapshots = item.snapshots;
  for (size_t done = 0; done < item.tokens.size();) {
    const Branch* branch = done == 0 && item.branch ? &*item.branch : nullptr;
    // A layer may store a whole tile before it reads any, and a branch overwrites what is stored.
    if (tiles_.empty() || tiles_.back().rows == tile_rows_ || branch) {
      const std::span none(segments_.data() + segments_.size(), 0);
      tiles_.push_back({device_, tokens_.size(), 0, none, scratch_->floats()});
    }
    Tile& tile = tiles_.back();
    size_t end = std::min(item.tokens.size(), done + tile_rows_ - tile.rows);
    Sequence* snapshot = nullptr;
    if (!snapshots.empty() && snapshots.front().tokens <= end) {
      end = snapshots.front().tokens;
      snapshot = snapshots.front().into;
      snapshots = snapshots.subspan(1);
      require(end > done, "snapshots are out of order");
    }
    segments_.push_back({item.sequence, position + done, tile.rows, end - done, snapshot, branch});
    tile.segments = {tile.segments.data(), tile.segments.size() + 1};
    tile.rows += end - done;
    for (; done < end; ++done) tokens_.push_back(item.tokens[done]);
  }
  require(snapshots.empty(), "a snapshot lies past its item");
}

}  // namespace spillway
