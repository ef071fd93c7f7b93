#include "models/forward_context.h"

#include <algorithm>
#include <utility>

namespace spillway {
namespace {

KvPages pages_of(const Segment& segment, std::optional<StateRegion> kv_cache) {
  return kv_cache ? segment.sequence->kv_pages(*kv_cache) : KvPages{};
}

// How far the calls have got through a sequence.
struct Cursor {
  std::span<const Segment> segments;  // that are not finished
  size_t rows_done = 0;               // of the first
};

std::vector<Cursor> split_by_sequence(std::span<const Segment> segments) {
  std::vector<Cursor> cursors;
  for (size_t first = 0, end = 0; first < segments.size(); first = end) {
    while (end < segments.size() && segments[end].sequence == segments[first].sequence) ++end;
    cursors.push_back({segments.subspan(first, end - first)});
  }
  return cursors;
}

}  // namespace

std::vector<SequenceRows> Tile::sequences(std::optional<StateRegion> kv_cache) const {
  std::vector<SequenceRows> all;
  for (const Cursor& cursor : split_by_sequence(segments)) {
    const Segment& first = cursor.segments.front();
    const Segment& last = cursor.segments.back();
    all.push_back({first.first_row, last.first_row + last.rows - first.first_row, first.position,
                   pages_of(first, kv_cache)});
  }
  return all;
}

void Tile::advance_recurrent(const Recurrence& recurrence,
                             FunctionRef<void(SequenceBatch)> advance) const {
  std::vector<SequenceRows> parts;
  for (std::vector<Cursor> cursors = split_by_sequence(segments); !cursors.empty(); parts.clear()) {
    for (const auto& [left, done] : cursors) {
      const Segment& segment = left.front();
      float* state = done == 0 ? resume(segment, recurrence.state)
                               : segment.sequence->recurrent(recurrence.state);
      parts.push_back({segment.first_row + done,
                       std::min(segment.rows - done, recurrence.most_rows), segment.position + done,
                       pages_of(segment, recurrence.kv_cache), state});
    }
    advance(parts);
    for (size_t i = 0; i < cursors.size(); ++i) {
      auto& [left, done] = cursors[i];
      done += parts[i].count;
      if (done < left.front().rows) continue;
      snapshot(left.front(), recurrence.state);
      cursors[i] = {left.subspan(1)};
    }
    std::erase_if(cursors, [](const Cursor& cursor) { return cursor.segments.empty(); });
  }
}

float* Tile::resume(const Segment& segment, StateRegion region) const {
  float* state = segment.sequence->recurrent(region);
  if (segment.branch && segment.branch->snapshot) {
    device.copy(segment.branch->snapshot->recurrent(region), state, region.bytes);
  } else if (segment.branch) {
    device.zero(state, region.bytes);
  }
  return state;
}

void Tile::snapshot(const Segment& segment, StateRegion region) const {
  if (!segment.snapshot) return;
  device.copy(segment.sequence->recurrent(region), segment.snapshot->recurrent(region),
              region.bytes);
}

void ForwardContext::complete_residual() const {
  if (const auto factor = std::exchange(unadded, {})) device.add(residual, output, *factor);
}

void ForwardContext::normalize_residual(const Norm& norm) const {
  if (const auto factor = std::exchange(unadded, {})) {
    device.add_and_norm(residual, output, *factor, norm, input);
  } else {
    device.rms_norm(residual, norm.weight, norm.epsilon, input);
  }
}

}  // namespace spillway
