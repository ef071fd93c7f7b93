#pragma once

#include <cstdint>

namespace spillway {

// Where the time went in the batches that only decoded. Running totals, in seconds.
struct DecodeTime {
  uint64_t tokens = 0;
  double disk = 0;     // waiting for experts
  double experts = 0;  // computing routed ones
  double sampling = 0;
  double drafts = 0;  // proposing draft tokens
  double layers = 0;  // the rest, which includes waiting for a GPU
};

// Running totals of what a scheduler has done.
struct WorkStats {
  double at_seconds = 0;      // since it started
  double prefill_tokens = 0;  // a batch under way counts in part
  uint64_t decoded_tokens = 0;
  uint64_t batches = 0;
  uint64_t batched_tokens = 0;  // of both kinds, in finished batches
  DecodeTime decode;
};

}  // namespace spillway
