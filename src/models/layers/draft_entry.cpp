#include "models/layers/draft_entry.h"

namespace spillway {

JoinedEntry::JoinedEntry(Blueprint& plan, const Names& names, RmsNorm::Style norm)
    : embedding_norm_(plan.weights, names.embedding_norm, plan.shape.hidden, norm),
      hidden_norm_(plan.weights, names.hidden_norm, plan.shape.hidden, norm),
      projection_(plan.weights, names.projection, plan.shape.hidden, 2 * plan.shape.hidden),
      joined_(Scratch(plan.shape).add(2 * plan.shape.hidden)) {}

void JoinedEntry::forward(const Pass& pass) const {
  const size_t hidden = pass.input.width;
  for (const Tile& tile : pass.tiles) {
    const Rows joined = joined_.in(tile);
    embedding_norm_.apply(pass.device, tile.of(pass.output), joined.columns(0, hidden));
    hidden_norm_.apply(pass.device, tile.of(pass.input), joined.columns(hidden, hidden));
    projection_.apply(pass.device, joined, tile.of(pass.residual));
  }
}

StreamwiseEntry::StreamwiseEntry(Blueprint& plan, const Name& module, RmsNorm::Style norm)
    : embedding_norm_(plan.weights, module + "enorm", plan.shape.hidden, norm),
      hidden_norm_(plan.weights, module + "hnorm", plan.shape.hidden, norm),
      embedding_proj_(plan.weights, module + "e_proj", plan.shape.hidden, plan.shape.hidden),
      hidden_proj_(plan.weights, module + "h_proj", plan.shape.hidden, plan.shape.hidden) {}

void StreamwiseEntry::forward(const Pass& pass) const {
  Device& device = pass.device;
  for (const Tile& tile : pass.tiles) {
    const Rows normalized = tile.of(pass.output);
    const Rows embedded = tile.of(pass.input);
    embedding_norm_.apply(device, normalized, normalized);
    embedding_proj_.apply(device, normalized, embedded);
    for (size_t first = 0; first < pass.residual.width; first += embedded.width) {
      const Rows stream = tile.of(pass.residual).columns(first, embedded.width);
      hidden_norm_.apply(device, stream, normalized);
      hidden_proj_.apply(device, normalized, stream);
      device.add(stream, embedded, 1);
    }
  }
}

}  // namespace spillway
