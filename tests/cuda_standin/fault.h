#pragma once

#include <fmt/base.h>

#include <cstdlib>
#include <string_view>

namespace spillway::standin {

// Ends the process, so that no code under test can take a mistake for a failure to recover from.
[[noreturn]] inline void fault(std::string_view what) {
  fmt::println(stderr, "CUDA stand-in: {}", what);
  std::abort();
}

}  // namespace spillway::standin
