#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/request.h"

namespace spillway {

// Why a snapshot is where it is. The later ones are likelier to be wanted.
enum class SnapshotReason : uint8_t { kInterval, kRecent, kBoundary, kLikely, kDivergence };

// Where one sequence should have snapshots: at its breakpoints, and on two grids that bound what an
// edit anywhere else costs. The grids lie at multiples of powers of two, so a prompt that grows
// keeps the same ones, and every second of them once it has doubled.
class SnapshotSchedule {
 public:
  struct Point {
    size_t position = 0;
    SnapshotReason reason = SnapshotReason::kInterval;
  };

  static constexpr size_t kRecentSpacing = 256;
  // A snapshot serves for a breakpoint that is this close.
  static constexpr size_t kNear = 16;

  SnapshotSchedule(const Breakpoints& breakpoints, size_t prompt_tokens);

  void add(Point point);

  size_t preamble() const { return preamble_; }
  // Of the coarser grid: 2,048 tokens, or up to a sixteenth of the prompt if that is more.
  size_t spacing() const { return spacing_; }
  // Whether one that exists is still wanted.
  std::optional<SnapshotReason> reason_at(size_t position) const;
  // Those to take in (from, to], in order, if the last was taken at `previous`.
  std::vector<Point> between(size_t from, size_t to, size_t previous) const;

 private:
  std::optional<SnapshotReason> reason_on_grid(size_t position) const;

  size_t preamble_;
  size_t spacing_;
  std::vector<Point> points_;  // in order
  std::vector<Breakpoints::Range> recent_;
};

}  // namespace spillway
