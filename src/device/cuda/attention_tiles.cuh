#pragma once

#include <array>

#include "device/cuda/attention_call.cuh"
#include "device/cuda/instructions.cuh"

// How flash attention brings a tile of keys or values into shared memory as F16, for a tiling T.
// start() only asks for it. After finish() and a barrier it is there, with zeros from `end` on,
// because the page may hold NaNs there.
namespace spillway::cuda {

// A thread takes the same eight columns of one row in each pass.
template <typename T>
struct TileShare {
  static constexpr unsigned kRowThreads = T::kSize / 8;
  static constexpr unsigned kPassRows = T::kThreads / kRowThreads;
  static constexpr unsigned kPasses = kTileKeys / kPassRows;

  __device__ static unsigned row(unsigned pass) {
    return pass * kPassRows + threadIdx.x / kRowThreads;
  }
  __device__ static unsigned pair() { return threadIdx.x % kRowThreads * 4; }
};

template <typename T>
class F16Tile {
 public:
  __device__ explicit F16Tile(T::Row* to) : to_(to) {}

  __device__ void start(const KvCache& cache, const LaunchSequence& sequence, KvCache::Part part,
                        unsigned first, unsigned end) const {
    const uint32_t* from = cache.at<uint32_t>(sequence, blockIdx.y, part, first);
    const unsigned pair = Share::pair();
#pragma unroll
    for (unsigned pass = 0; pass < Share::kPasses; ++pass) {
      const unsigned row = Share::row(pass);
      const bool valid = first + row < end && pair < cache.layout.pairs;
      copy_async(&to_[row][pair], from + (valid ? row * cache.layout.pairs + pair : 0), valid);
    }
    commit_copies();
  }

  __device__ void finish() const { wait_for_copies<0>(); }

 private:
  using Share = TileShare<T>;

  T::Row* to_;
};

// The codes wait in registers, since the largest tiling leaves no shared memory for them.
template <typename T>
class Int8Tile {
 public:
  __device__ explicit Int8Tile(T::Row* to) : to_(to) {}

  __device__ void start(const KvCache& cache, const LaunchSequence& sequence, KvCache::Part part,
                        unsigned first, unsigned end) {
    const unsigned pair = Share::pair();
    const char2* codes = cache.at<char2>(sequence, blockIdx.y, part, first);
    const uint16_t* scales = cache.scales_at(sequence, blockIdx.y, part, first);
#pragma unroll
    for (unsigned pass = 0; pass < Share::kPasses; ++pass) {
      const unsigned row = Share::row(pass);
      const unsigned index = row * cache.layout.pairs + pair;
      const bool valid = first + row < end && pair < cache.layout.pairs;
      codes_[pass] = valid ? *reinterpret_cast<const uint2*>(codes + index) : uint2{};
      scales_[pass] = valid ? scales[index / KvCache::kGroupPairs] : 0;
    }
  }

  __device__ void finish() const {
#pragma unroll
    for (unsigned pass = 0; pass < Share::kPasses; ++pass) {
      const float scale = unpack_f16(scales_[pass]).x;
      const uint2 low = widen(codes_[pass].x, scale);
      const uint2 high = widen(codes_[pass].y, scale);
      *reinterpret_cast<uint4*>(&to_[Share::row(pass)][Share::pair()]) = {low.x, low.y, high.x,
                                                                          high.y};
    }
  }

 private:
  using Share = TileShare<T>;

  // Four codes. Each becomes the last byte of the float 2 ^ 23, which is quicker than a conversion.
  __device__ static uint2 widen(uint32_t codes, float scale) {
    const auto value = [&](unsigned byte) {
      const uint32_t bits = __byte_perm(codes ^ 0x80808080, 0x4B000000, 0x7650 + byte);
      return (__uint_as_float(bits) - (0x1p23F + 128)) * scale;
    };
    return {pack_f16(value(0), value(1)), pack_f16(value(2), value(3))};
  }

  T::Row* to_;
  std::array<uint2, Share::kPasses> codes_{};
  std::array<uint32_t, Share::kPasses> scales_{};
};

}  // namespace spillway::cuda
