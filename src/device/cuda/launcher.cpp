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
// The GPU may be idle while a run is held.
constexpr size_t kLongestRun = 32;
// Recording a run costs as much as launching it several times.
constexpr uint32_t kSightingsToRecord = 4;
// Two steps of the deepest model. For each, the driver takes about 19 KiB of VRAM and 11 of RAM.
constexpr size_t kMaxRecordedLaunches = 4096;

}  // namespace

Launcher::Launcher(int gpu, cudaStream_t stream)
    : gpu_(gpu), stream_(stream), sightings_(kSightings), launches_(kLongestRun) {}

void Launcher::launch(void* kernel, const Grid& grid, bool early, Launch::Arguments arguments) {
  const std::scoped_lock lock(mutex_);
  ++launch_count_;
  Launch& launch = launches_[held_];
  launch.assign(kernel, grid, early, arguments);
  const uint64_t hash = launch.hash();
  if (count_sighting(hash) > 1) {
    held_hash_ = XXH3_64bits_withSeed(&hash, sizeof hash, held_hash_);
    if (++held_ == kLongestRun) send_held();
    return;
  }
  send_held();
  use_gpu(gpu_);
  launch.queue(stream_);
}

void Launcher::flush() {
  const std::scoped_lock lock(mutex_);
  send_held();
}

void Launcher::flush_quietly() noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    send_held();
  } catch (...) {
    failure_ = std::current_exception();
  }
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
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (held_ == 0) return;
  const std::span run(launches_.data(), std::exchange(held_, 0));
  const uint64_t hash = std::exchange(held_hash_, 0);
  use_gpu(gpu_);
  if (run.size() >= kShortestRun && replay(hash, run)) return;
  for (Launch& launch : run) launch.queue(stream_);
}

// Returns false if the run is still too rare, or the GPU has no room for its graph.
bool Launcher::replay(uint64_t hash, std::span<Launch> run) {
  if (!replays_.contains(hash) && count_sighting(hash) == kSightingsToRecord) record(hash, run);
  const auto found = replays_.find(hash);
  if (found == replays_.end()) return false;
  found->second.last_use = ++uses_;
  return has_room(cudaGraphLaunch(found->second.graph.get(), stream_), "cudaGraphLaunch");
}

void Launcher::record(uint64_t hash, std::span<Launch> run) {
  sightings_[hash % kSightings] = {};
  while (recorded_launches_ + run.size() > kMaxRecordedLaunches) {
    const auto stalest = std::ranges::min_element(
        replays_, {}, [](const auto& entry) { return entry.second.last_use; });
    recorded_launches_ -= stalest->second.launches;
    replays_.erase(stalest);
  }

  cudaGraph_t draft = nullptr;
  check(cudaGraphCreate(&draft, 0), "cudaGraphCreate");
  const Owned<cudaGraph_t> owner(draft);
  cudaGraphNode_t last = nullptr;
  for (Launch& launch : run) last = launch.add_to(draft, last);
  cudaGraphExec_t graph = nullptr;
  if (!has_room(cudaGraphInstantiate(&graph, draft, 0), "cudaGraphInstantiate")) return;
  replays_[hash] = {Owned<cudaGraphExec_t>(graph), run.size()};
  recorded_launches_ += run.size();
}

}  // namespace spillway::cuda
