#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/progress.h"
#include "bench/forecast/roofline.h"
#include "bench/speed/conditions.h"
#include "bench/speed/peer.h"
#include "bench/speed/settings.h"
#include "engine/engine.h"

namespace spillway {

// Seconds for each token. They add up to its time.
struct TokenTime {
  double disk = 0;     // waiting for it
  double copy = 0;     // the experts' bytes that crossed PCIe, at its measured rate
  double experts = 0;  // with their routers, and dense feed-forward layers
  double attention = 0;
  double head = 0;
};

// For each token.
struct GpuActivity {
  double kernels = 0;
  double host_waits = 0;
};

// Prefill or decode.
struct PhaseSpeed {
  double tps = 0;
  Limit limit;                    // for the experts that it really missed
  std::optional<TokenTime> time;  // not with drafts
  ExpertStats experts;
  std::optional<GpuActivity> gpu;  // not of a cold run, which waits for the GPU after each part
  std::optional<double> tokens_per_pass;  // with drafts
};

struct SpeedRun {
  MachineRates rates;  // from just before its model was loaded
  std::optional<PhaseSpeed> prefill;
  std::optional<PhaseSpeed> decode;
  std::optional<double> launch_seconds;  // to the end of the prefill, if the run was cold
  std::optional<PeerRun> peer;           // from just before it or just after
};

struct SpeedResult {
  Conditions conditions;
  OtherLoad other_load;
  std::vector<std::string> peer_command;
  std::vector<SpeedRun> runs;
};

struct SpeedSubject {
  std::filesystem::path model;
  std::function<Setup(const Checkpoint&)> set_up;
  std::function<std::unique_ptr<Engine>(Setup)> load;
};

// Unless the test is cold, experts that all fit in RAM load first. With a peer, which may be null,
// the two take turns and neither holds memory during the other's. `progress` counts our tokens.
SpeedResult measure_speed(const SpeedSubject& subject, const SpeedTest& test, const Peer* peer,
                          const Progress& progress);

}  // namespace spillway
