#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace spillway::cpu {

// While it lives, this thread's subnormal results are zero. Intel's processors take over a hundred
// cycles for each one.
class FlushToZero {
 public:
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
#ifdef __x86_64__
  FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(before_); }

 private:
  unsigned before_ = _MM_GET_FLUSH_ZERO_MODE();
#else
  FlushToZero() = default;
#endif
};

}  // namespace spillway::cpu
