#include "base/ram_rate.h"

#include <algorithm>
#include <atomic>

#include "base/mapping.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"

namespace spillway {

double measure_ram_rate(size_t threads, uint64_t room) {
  constexpr size_t kPiece = kMiB;
  constexpr size_t kCacheLine = 64;
  constexpr size_t kAhead = 64 * kCacheLine;
  // Well beyond the largest cache.
  const size_t pieces = std::clamp(room, kPiece, 512 * kMiB) / kPiece;
  const Mapping memory(pieces * kPiece + kAhead);
  ThreadPool pool(threads);
  pool.run(pieces, [&](size_t i) { std::fill_n(memory.data() + i * kPiece, kPiece, 1); });

  std::atomic<size_t> checksum = 0;  // keeps the loads
  double best = 0;
  for (int pass = 0; pass < 4; ++pass) {
    const Stopwatch reading;
    pool.run(pieces, [&](size_t i) {
      const uint8_t* piece = memory.data() + i * kPiece;
      size_t sum = 0;
      for (size_t at = 0; at < kPiece; at += kCacheLine) {
        __builtin_prefetch(piece + at + kAhead);
        sum += piece[at];
      }
      checksum += sum;
    });
    best = std::max(best, static_cast<double>(pieces * kPiece) / reading.seconds());
  }
  return best;
}

}  // namespace spillway
