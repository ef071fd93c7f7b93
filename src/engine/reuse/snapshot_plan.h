#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/job.h"

namespace spillway {

// Why a snapshot is where it is. The later ones are likelier to be wanted.
enum class Reason : uint8_t { kInterval, kRecent, kBoundary, kLikely, kDivergence };

// Where one sequence should have snapshots: at its landmarks, and on two grids that bound what an
// edit anywhere else costs. The grids lie at multiples of powers of two, so a prompt that grows
// keeps the same ones, and every second of them once it has doubled.
class SnapshotPlan {
 public:
  struct Mark {
    size_t position = 0;
    Reason reason = Reason::kInterval;
  };

  static constexpr size_t kRecentSpacing = 256;
  // A snapshot serves for a landmark that is this close.
  static constexpr size_t kNear = 16;

  SnapshotPlan(const Landmarks& landmarks, size_t prompt_tokens);

  void add(Mark mark);

  size_t preamble() const { return preamble_; }
  // Of the coarser grid: 2,048 tokens, or up to a sixteenth of the prompt if that is more.
  size_t spacing() const { return spacing_; }
  // Whether one that exists is still wanted.
  std::optional<Reason> reason_at(size_t position) const;
  // Those to take in (from, to], in order, if the last was taken at `previous`.
  std::vector<Mark> between(size_t from, size_t to, size_t previous) const;

 private:
  std::optional<Reason> reason_on_grid(size_t position) const;

  size_t preamble_;
  size_t spacing_;
  std::vector<Mark> marks_;  // in order
  std::vector<Landmarks::Range> recent_;
};

}  // namespace spillway
