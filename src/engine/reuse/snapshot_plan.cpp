#include "engine/reuse/snapshot_plan.h"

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

SnapshotPlan::SnapshotPlan(const Landmarks& landmarks, size_t prompt_tokens)
    : preamble_(landmarks.preamble),
      spacing_(std::bit_floor(std::max(kLeastSpacing, prompt_tokens / kOldSnapshots))),
      recent_(landmarks.recent) {
  if (!recent_.empty()) recent_.push_back({prompt_tokens, prompt_tokens + kRecentReplyTokens});
  // A prompt's last token is always computed, for its logits.
  const auto add_within_prompt = [&](size_t position, Reason reason) {
    add({std::min(position, prompt_tokens - 1), reason});
  };
  add_within_prompt(landmarks.stable, Reason::kLikely);
  for (const size_t position : landmarks.likely) add_within_prompt(position, Reason::kLikely);
  for (const size_t position : landmarks.boundaries) add_within_prompt(position, Reason::kBoundary);
}

void SnapshotPlan::add(Mark mark) {
  if (mark.position == 0) return;
  marks_.insert(std::ranges::upper_bound(marks_, mark.position, {}, &Mark::position), mark);
}

std::optional<Reason> SnapshotPlan::reason_on_grid(size_t position) const {
  if (position % (position <= preamble_ ? kLeastSpacing : spacing_) == 0) return Reason::kInterval;
  const auto serves = [&](const Landmarks::Range& range) {
    return position + kRecentSpacing > range.begin && position <= range.end;
  };
  if (position % kRecentSpacing == 0 && std::ranges::any_of(recent_, serves)) {
    return Reason::kRecent;
  }
  return std::nullopt;
}

std::optional<Reason> SnapshotPlan::reason_at(size_t position) const {
  std::optional<Reason> reason = reason_on_grid(position);
  for (const Mark& mark : marks_) {
    if (position + kNear >= mark.position && position <= mark.position + kNear) {
      reason = std::max(reason.value_or(mark.reason), mark.reason);
    }
  }
  return reason;
}

std::vector<SnapshotPlan::Mark> SnapshotPlan::between(size_t from, size_t to,
                                                      size_t previous) const {
  std::vector<Mark> marks;
  for (size_t position = from + 1; position <= to; ++position) {
    const bool is_served = previous > 0 && position <= previous + kNear;
    const bool is_landmark = std::ranges::binary_search(marks_, position, {}, &Mark::position);
    if (!reason_on_grid(position) && (is_served || !is_landmark)) continue;
    marks.push_back({position, reason_at(position).value_or(Reason::kInterval)});
    previous = position;
  }
  return marks;
}

}  // namespace spillway
