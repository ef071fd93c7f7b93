#include "engine/prefix_cache/snapshot_schedule.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace spillway {
namespace {

constexpr size_t kLeastSpacing = 2048;
constexpr size_t kOldSnapshots = 16;
// Past this much, a reply is reasoning or a file, which clients keep or drop whole.
constexpr size_t kRecentReplyTokens = 4096;

}  // namespace

SnapshotSchedule::SnapshotSchedule(const Breakpoints& breakpoints, size_t prompt_tokens)
    : preamble_(breakpoints.preamble),
      spacing_(std::bit_floor(std::max(kLeastSpacing, prompt_tokens / kOldSnapshots))),
      recent_(breakpoints.recent) {
  if (!recent_.empty()) recent_.push_back({prompt_tokens, prompt_tokens + kRecentReplyTokens});
  // A prompt's last token is always computed, for its logits.
  const auto add_within_prompt = [&](size_t position, SnapshotReason reason) {
    add({std::min(position, prompt_tokens - 1), reason});
  };
  add_within_prompt(breakpoints.stable, SnapshotReason::kLikely);
  for (const size_t position : breakpoints.likely)
    add_within_prompt(position, SnapshotReason::kLikely);
  for (const size_t position : breakpoints.boundaries)
    add_within_prompt(position, SnapshotReason::kBoundary);
}

void SnapshotSchedule::add(Point point) {
  if (point.position == 0) return;
  points_.insert(std::ranges::upper_bound(points_, point.position, {}, &Point::position), point);
}

std::optional<SnapshotReason> SnapshotSchedule::reason_on_grid(size_t position) const {
  if (position % (position <= preamble_ ? kLeastSpacing : spacing_) == 0)
    return SnapshotReason::kInterval;
  const auto serves = [&](const Breakpoints::Range& range) {
    return position + kRecentSpacing > range.begin && position <= range.end;
  };
  if (position % kRecentSpacing == 0 && std::ranges::any_of(recent_, serves)) {
    return SnapshotReason::kRecent;
  }
  return std::nullopt;
}

std::optional<SnapshotReason> SnapshotSchedule::reason_at(size_t position) const {
  std::optional<SnapshotReason> reason = reason_on_grid(position);
  for (const Point& point : points_) {
    if (position + kNear >= point.position && position <= point.position + kNear) {
      reason = std::max(reason.value_or(point.reason), point.reason);
    }
  }
  return reason;
}

std::vector<SnapshotSchedule::Point> SnapshotSchedule::between(size_t from, size_t to,
                                                               size_t previous) const {
  std::vector<Point> points;
  for (size_t position = from + 1; position <= to; ++position) {
    const bool is_served = previous > 0 && position <= previous + kNear;
    const bool is_breakpoint = std::ranges::binary_search(points_, position, {}, &Point::position);
    if (!reason_on_grid(position) && (is_served || !is_breakpoint)) continue;
    points.push_back({position, reason_at(position).value_or(SnapshotReason::kInterval)});
    previous = position;
  }
  return points;
}

}  // namespace spillway
