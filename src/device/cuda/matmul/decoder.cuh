#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

#include "device/cuda/instructions.cuh"
#include "device/cuda/matmul/task.cuh"

namespace spillway::cuda {

// The type in which a matrix meets many inputs.
enum class Operand : uint8_t { kF32, kF16, kBf16, kInt8 };

// What a decoder has unless it says otherwise. F16 suits the GGUF formats as they are: their values
// are whole multiples of an F16, so none underflows.
template <unsigned kValues, unsigned kAlignedTo = 16, Operand kType = Operand::kF16>
struct DecoderBase {
  static constexpr unsigned kRun = kValues;
  static constexpr unsigned kAlignment = kAlignedTo;
  static constexpr Operand kOperand = kType;
  static constexpr bool kReadsAhead = true;

  static bool accepts(const MatrixFormat& format) { return !format.has_grid(); }
  // Values over this fit the operand.
  __device__ static float unit(const Weights& /*matrix*/, uint32_t /*row*/) { return 1; }
};

// Holds a run of consecutive values of one row in a thread's registers:
//   load(row, run)   starts the loads from a RowReader and uses none, so that many are in flight
//   quad(i)          the run's i-th four values, with every scale but the global one
// Values past the end of a row meet zeros, so they only have to be finite.
//
// If its operand is kInt8, each 32 values are byte_scale() * byte + byte_offset(), the last being
// optional, and bytes(i) has the signed bytes of quad(i).
//
// A format specialises it for speed. This one reads each value when it is needed.
template <typename Format>
struct Decoder : DecoderBase<16, 1> {
  static_assert(Format::kBlockValues % kRun == 0);
  static constexpr uint32_t kBlockRuns = Format::kBlockValues / kRun;
  static constexpr bool kReadsAhead = false;

  const uint8_t* block;
  uint32_t run_in_block;

  __device__ void load(const auto& row, uint32_t run) {
    block = row.codes(run / kBlockRuns * Format::kBlockBytes);
    run_in_block = run % kBlockRuns;
  }

  __device__ float4 quad(size_t i) const {
    const size_t at = size_t{run_in_block} * kRun + 4 * i;
    return {Format::value(block, at), Format::value(block, at + 1), Format::value(block, at + 2),
            Format::value(block, at + 3)};
  }
};

template <size_t kCount>
using Words = std::array<uint32_t, kCount>;

// Words at any address. It loads the aligned ones around them, and shifts those only on use.
template <size_t kCount>
class Window {
 public:
  // `offset` is a multiple of 8.
  __device__ void load(const uint8_t* base, uint32_t offset = 0) {
    skipped_ = reinterpret_cast<uintptr_t>(base) % 8;
    const auto* from = reinterpret_cast<const uint2*>(base - skipped_ + offset);
#pragma unroll
    for (size_t i = 0; i <= kCount / 2; ++i) {
      const uint2 loaded = __ldg(from + i);
      words_[2 * i] = loaded.x;
      words_[2 * i + 1] = loaded.y;
    }
  }

  __device__ uint32_t operator[](size_t i) const {
    return __funnelshift_r(aligned(i), aligned(i + 1), 8 * skipped_);  // which wraps at 32
  }

 private:
  __device__ uint32_t aligned(size_t i) const {
    const uint32_t here = words_[i];
    const uint32_t next = words_[i + 1];
    return skipped_ < 4 ? here : next;
  }

  Words<kCount + 2> words_;
  uint32_t skipped_;
};

// One row of a matrix, with wide loads if its Task is aligned.
template <bool kAligned>
struct RowReader {
  const Weights& matrix;
  uint32_t index;

  __device__ const uint8_t* codes(uint32_t at) const {
    return matrix.codes + size_t{index} * matrix.row_bytes + at;
  }

  __device__ uint32_t two_bytes(const uint8_t* from) const {
    if constexpr (kAligned) return __ldg(reinterpret_cast<const uint16_t*>(from));
    return __ldg(from) | uint32_t{__ldg(from + 1)} << 8;
  }

  // `at` is a multiple of 16.
  template <size_t kCount>
  __device__ void read(uint32_t at, Words<kCount>& words) const {
    if constexpr (kAligned) {
#pragma unroll
      for (size_t i = 0; i < kCount; i += 4) {
        const uint4 loaded = __ldg(reinterpret_cast<const uint4*>(codes(at)) + i / 4);
        words[i] = loaded.x;
        words[i + 1] = loaded.y;
        words[i + 2] = loaded.z;
        words[i + 3] = loaded.w;
      }
    } else {
      const uint32_t skipped = reinterpret_cast<uintptr_t>(codes(0)) % 4;
      const auto* from = reinterpret_cast<const uint32_t*>(codes(at) - skipped);
#pragma unroll
      for (size_t i = 0; i < kCount; ++i) {
        words[i] = __funnelshift_r(__ldg(from + i), __ldg(from + i + 1), 8 * skipped);
      }
    }
  }

  // The same, with zeros for the 16-bit halves that lie past the end of the row.
  template <size_t kCount>
  __device__ void read_floats(uint32_t at, Words<kCount>& words) const {
    read(at, words);
    if (kAligned || at + sizeof(words) <= matrix.row_bytes) return;
    const uint32_t halves = (matrix.row_bytes - at) / 2;
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i) {
      if (2 * i + 1 >= halves) words[i] &= 2 * i < halves ? 0xFFFF : 0;
    }
  }
};

// Loads the same run of several rows, which alternate between the task's sides. One branch serves
// them all, so that no load waits for another.
template <typename Run, size_t kCount>
__device__ __forceinline__ void load_runs(const Task& task, const Words<kCount>& rows, uint32_t run,
                                          std::array<Run, kCount>& runs) {
  if (task.aligned) {
#pragma unroll
    for (size_t i = 0; i < kCount; ++i) {
      runs[i].load(RowReader<true>{task.sides[i % 2], rows[i]}, run);
    }
  } else {
#pragma unroll
    for (size_t i = 0; i < kCount; ++i) {
      runs[i].load(RowReader<false>{task.sides[i % 2], rows[i]}, run);
    }
  }
}

}  // namespace spillway::cuda
