#pragma once

#include <string_view>
#include <vector>

#include "engine/planning/setup.h"

namespace spillway {

// What the CPU's kernel for one encoding does with random matrices that lie in RAM. Each is the
// median of several rounds.
struct EncodingRates {
  std::string_view name;
  double bytes = 0;      // a second, for one token
  double ram_share = 0;  // of what a plain loop read in the same round
  double flops = 0;      // for many tokens
};

std::vector<EncodingRates> measure_encodings(const Setup& setup);

}  // namespace spillway
