#include "device/cuda/matmul/operands.cuh"

#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpSize;

// The power of two that puts `peak` between 2^14 and 2^15, near the top of F16.
__device__ float unit_for(float peak) {
  const uint32_t exponent = min(max(__float_as_uint(peak) >> 23, 15U), 254U);
  return __uint_as_float((exponent - 14) << 23);
}

// Block (x, y) converts row x of group y.
__global__ void __launch_bounds__(kThreads)
    convert_rows(Rows x, const uint32_t* picks, size_t input_step, Operand type, Operands out) {
  follow_earlier_kernels();
  const float* row = x.row(picks ? picks[blockIdx.x] : blockIdx.x) + blockIdx.y * input_step;
  const uint32_t index = blockIdx.y * gridDim.x + blockIdx.x;
  float peak = 0;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < out.width; i += kThreads) peak = fmaxf(peak, fabsf(row[i]));
  peak = warp_max(peak);
  auto* peaks = shared_memory<float>();
  if (threadIdx.x % kWarpSize == 0) peaks[threadIdx.x / kWarpSize] = peak;
  __syncthreads();
  for (unsigned warp = 0; warp < kWarps; ++warp) peak = fmaxf(peak, peaks[warp]);

  const float unit = unit_for(peak);
  const float gain = 1 / unit;
  if (threadIdx.x == 0) out.units[index] = unit;
  const auto value = [&](uint32_t i) { return i < out.width ? row[i] * gain : 0; };
  const auto pair = [&](uint32_t i) {
    return type == Operand::kBf16 ? pack_bf16(value(i), value(i + 1))
                                  : pack_f16(value(i), value(i + 1));
  };
  uint4* chunks = out.chunks + size_t{index} * out.row_chunks;
  for (uint32_t i = threadIdx.x; i < out.row_chunks; i += kThreads) {
    const uint32_t at = i * Operands::kChunkValues;
    chunks[i] = {pair(at), pair(at + 2), pair(at + 4), pair(at + 6)};
  }
}

size_t row_chunks(size_t width) {
  return round_up(width, Operands::kPadding) / Operands::kChunkValues;
}

}  // namespace

size_t scratch_per_input(size_t width) { return row_chunks(width) * sizeof(uint4) + sizeof(float); }

Operands make_operands(CudaDevice& device, const Inputs& inputs, Operand type, uint8_t* scratch) {
  const size_t stride = row_chunks(inputs.x.width);
  auto* chunks = reinterpret_cast<uint4*>(scratch);
  const auto count = static_cast<uint32_t>(inputs.count());
  const Operands operands{chunks,
                          reinterpret_cast<float*>(chunks + stride * count * inputs.groups.count),
                          static_cast<uint32_t>(inputs.x.width), static_cast<uint32_t>(stride)};
  const uint32_t* picks = inputs.picks.empty() ? nullptr : device.stage(inputs.picks);
  device.launch(convert_rows, {dim3(count, inputs.groups.count), kThreads, kWarps * sizeof(float)},
                inputs.x, picks, inputs.groups.input_step, type, operands);
  return operands;
}

}  // namespace spillway::cuda
