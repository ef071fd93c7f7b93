#pragma once

#include <cstddef>
#include <cstdint>

namespace spillway {

// The logits that a sampler needs: the `count` highest of the first `ids`. A GPU may give the
// others as -infinity, so that they need not cross PCIe. The default asks for all.
struct TopLogits {
  size_t count = SIZE_MAX;
  size_t ids = SIZE_MAX;
};

}  // namespace spillway
