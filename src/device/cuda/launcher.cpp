#include "device/cuda/launcher.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "device/cuda/check.h"

namespace spillway::cuda {
namespace {

// Many times the launches of the deepest model's step, so that few of those share a place.
constexpr size_t kSightings = 32768;
constexpr size_t kShortestRun = 3;
// The card may be idle while a run is held.
constexpr size_t kLongestRun = 32;
// Recording a run costs as much as launching it several times.
constexpr uint32_t kSightingsToRecord = 4;
constexpr size_t kMaxReplays = 1024;

}  // namespace

Launcher::Launcher(int card, cudaStream_t stream)
    : card_(card), stream_(stream), sightings_(kSightings), launches_(kLongestRun) {}

void Launcher::launch(void* kernel, const Grid& grid, bool early, Launch::Arguments arguments) {
  const std::scoped_lock lock(mutex_);
  Launch& launch = launches_[held_];
  launch.assign(kernel, grid, early, arguments);
  const uint64_t hash = launch.hash();
  if (count_sighting(hash) > 1) {
    held_hash_ = XXH3_64bits_withSeed(&hash, sizeof hash, held_hash_);
    if (++held_ == kLongestRun) send_held();
    return;
  }
  send_held();
  use_card(card_);
  launch.queue(stream_);
}

void Launcher::flush() {
  const std::scoped_lock lock(mutex_);
  send_held();
}

// What comes often keeps its place against what comes once.
uint32_t Launcher::count_sighting(uint64_t hash) {
  Sighting& sighting = sightings_[hash % kSightings];
  if (sighting.hash == hash) {
    sighting.count = std::min(sighting.count + 1, kSightingsToRecord);
    return sighting.count;
  }
  sighting = sighting.count > 1 ? Sighting{sighting.hash, sighting.count - 1} : Sighting{hash, 1};
  return 1;
}

void Launcher::send_held() {
  if (held_ == 0) return;
  const std::span run(launches_.data(), std::exchange(held_, 0));
  const uint64_t hash = std::exchange(held_hash_, 0);
  use_card(card_);
  if (Replay* replay = run.size() < kShortestRun ? nullptr : find_or_record(hash, run)) {
    replay->last_use = ++uses_;
    check(cudaGraphLaunch(replay->graph.get(), stream_), "cudaGraphLaunch");
    return;
  }
  for (Launch& launch : run) launch.queue(stream_);
}

// Null if the run is still too rare, or the card has no room for it.
Launcher::Replay* Launcher::find_or_record(uint64_t hash, std::span<Launch> run) {
  if (const auto found = replays_.find(hash); found != replays_.end()) return &found->second;
  if (count_sighting(hash) < kSightingsToRecord) return nullptr;
  sightings_[hash % kSightings] = {};
  if (replays_.size() == kMaxReplays) {
    replays_.erase(std::ranges::min_element(
        replays_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }

  cudaGraph_t draft = nullptr;
  check(cudaGraphCreate(&draft, 0), "cudaGraphCreate");
  const Owned<cudaGraph_t> owner(draft);
  cudaGraphNode_t last = nullptr;
  for (Launch& launch : run) last = launch.add_to(draft, last);
  cudaGraphExec_t graph = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&graph, draft, 0);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "cudaGraphInstantiate");
  return &replays_.emplace(hash, Replay{Owned<cudaGraphExec_t>(graph)}).first->second;
}

}  // namespace spillway::cuda
