#pragma once

#include <cstddef>

#include "bench/speed/feeder.h"
#include "bench/speed/settings.h"

namespace spillway {

struct DraftTiming {
  Timing timing;  // without its parts
  size_t passes = 0;
};

// Times the decode of `test.generate` random tokens through the scheduler, with speculative
// decoding. The MTP head runs as usual, but its draft tokens are then replaced, so that each is
// accepted at the rate `acceptance` once those before it are.
DraftTiming time_forced_drafts(Engine& engine, const SamplingOptions& sampling,
                               const SpeedTest& test, double acceptance, const Progress& progress);

}  // namespace spillway
