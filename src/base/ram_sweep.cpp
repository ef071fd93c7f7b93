#include "base/ram_sweep.h"

#include <algorithm>

namespace spillway {
namespace {

constexpr size_t kPiece = kMiB;
constexpr size_t kPiecesPerThread = 16;
constexpr size_t kCacheLine = 64;
constexpr size_t kAhead = 64 * kCacheLine;

}  // namespace

RamSweep::RamSweep(size_t threads, uint64_t room)
    : pieces_(std::clamp(room, kPiece, 512 * kMiB) / kPiece),
      memory_(pieces_ * kPiece + kAhead),
      pool_(threads) {
  pool_.run(pieces_, [&](size_t i) { std::fill_n(memory_.data() + i * kPiece, kPiece, 1); });
}

uint64_t RamSweep::read_on() {
  const size_t count = std::min(pieces_, kPiecesPerThread * pool_.threads());
  pool_.run(count, [&](size_t i) {
    const uint8_t* piece = memory_.data() + (next_ + i) % pieces_ * kPiece;
    size_t sum = 0;
    for (size_t at = 0; at < kPiece; at += kCacheLine) {
      __builtin_prefetch(piece + at + kAhead);
      sum += piece[at];
    }
    checksum_ += sum;
  });
  next_ += count;
  return count * kPiece;
}

}  // namespace spillway
