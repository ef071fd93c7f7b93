#pragma once

#include <cstddef>

namespace spillway::quality {

// With its 95% confidence interval.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

// Wilson's interval, which holds up for few problems and near 0 and 1.
Estimate share_of(size_t right, size_t problems);

// The change in that share between two attempts at the same problems. Only those that changed add
// noise, so it shows what two separate intervals would hide. Agresti and Min's interval (2005).
Estimate change_of(size_t gained, size_t lost, size_t problems);

}  // namespace spillway::quality
