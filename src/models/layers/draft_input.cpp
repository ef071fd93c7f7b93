#include "models/layers/draft_input.h"

namespace spillway {

JoinedDraftInput::JoinedDraftInput(BuildContext& build, const Names& names, RmsNorm::Style norm)
    : embedding_norm_(build.weights, names.embedding_norm, build.shape.hidden, norm),
      hidden_norm_(build.weights, names.hidden_norm, build.shape.hidden, norm),
      projection_(build.weights, names.projection, build.shape.hidden, 2 * build.shape.hidden),
      joined_(Scratch(build.shape).add(2 * build.shape.hidden)) {}

void JoinedDraftInput::forward(const ForwardContext& pass) const {
  const size_t hidden = pass.input.width;
  for (const Tile& tile : pass.tiles) {
    const Rows joined = joined_.in(tile);
    embedding_norm_.apply(pass.device, tile.of(pass.output), joined.columns(0, hidden));
    for (size_t first = 0; first < pass.residual.width; first += hidden) {
      const auto stream = [&](Rows rows) { return tile.of(rows).columns(first, hidden); };
      hidden_norm_.apply(pass.device, stream(source(pass)), joined.columns(hidden, hidden));
      projection_.apply(pass.device, joined, stream(pass.residual));
    }
  }
}

StreamwiseDraftInput::StreamwiseDraftInput(BuildContext& build, const Name& module,
                                           RmsNorm::Style norm)
    : embedding_norm_(build.weights, module + "enorm", build.shape.hidden, norm),
      hidden_norm_(build.weights, module + "hnorm", build.shape.hidden, norm),
      embedding_proj_(build.weights, module + "e_proj", build.shape.hidden, build.shape.hidden),
      hidden_proj_(build.weights, module + "h_proj", build.shape.hidden, build.shape.hidden) {}

void StreamwiseDraftInput::forward(const ForwardContext& pass) const {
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
