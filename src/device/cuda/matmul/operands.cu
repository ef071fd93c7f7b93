#include "device/cuda/matmul/operands.cuh"

#include <algorithm>

#include "device/cuda/instructions.cuh"
#include "device/cuda/matmul/input_run.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kMaxThreads = 256;
constexpr unsigned kWarpValues = kInputRunValues * kWarpSize;

// A row with a NaN has an infinite peak, and so no finite result.
__device__ float peak_of(const InputRun& run) {
  const auto size = [](float value) { return fminf(fabsf(value), INFINITY); };
  float peak = 0;
#pragma unroll
  for (const float4& quad : run) {
    peak = fmaxf(peak, fmaxf(fmaxf(size(quad.x), size(quad.y)), fmaxf(size(quad.z), size(quad.w))));
  }
  return peak;
}

// For floats, the power of two that puts `peak` between 2^14 and 2^15, near the top of F16.
template <Operand kType>
__device__ float unit_for(float peak) {
  if constexpr (kType == Operand::kInt8) return fmaxf(peak / (127 * 256), 0x1p-126F);
  const uint32_t exponent = min(max(__float_as_uint(peak) >> 23, 15U), 254U);
  return __uint_as_float((exponent - 14) << 23);
}

template <Operand kType>
__device__ void store_floats(const InputRun& run, float gain, const Operands& out, uint32_t row,
                             uint32_t at) {
  const uint32_t chunk = at / Operands::kChunkValues;
  if (chunk >= out.row_chunks) return;
  const auto pack = [&](float first, float second) {
    return kType == Operand::kBf16 ? pack_bf16(first * gain, second * gain)
                                   : pack_f16(first * gain, second * gain);
  };
  uint4* to = out.chunks + size_t{row} * out.row_chunks + chunk;
#pragma unroll
  for (size_t i = 0; i < run.size(); i += 2) {
    to[i / 2] = {pack(run[i].x, run[i].y), pack(run[i].z, run[i].w),
                 pack(run[i + 1].x, run[i + 1].y), pack(run[i + 1].z, run[i + 1].w)};
  }
}

// The whole warp calls this.
__device__ void store_integers(const InputRun& run, float gain, const Operands& out, uint32_t row,
                               uint32_t at) {
  // Added to this, a value is rounded, and the sum's last 16 bits are those of the integer + 128.
  constexpr float kRounder = 0x1.8p23F + 128;
  float sum = 0;
  const auto bits = [&](float value) {
    const float raised = fmaf(value, gain, kRounder);
    sum += raised - kRounder;
    return __float_as_uint(raised);
  };
  Words<4> high;
  Words<4> low;
#pragma unroll
  for (size_t i = 0; i < run.size(); ++i) {
    const uint32_t first = __byte_perm(bits(run[i].x), bits(run[i].y), 0x5140);
    const uint32_t second = __byte_perm(bits(run[i].z), bits(run[i].w), 0x5140);
    high[i] = __byte_perm(first, second, 0x7632);
    low[i] = __byte_perm(first, second, 0x5410) ^ 0x80808080;
  }
  sum = warp_sum<IntegerSlice::kGroupValues / kInputRunValues>(sum);

  const uint32_t index = at / IntegerSlice::kValues;
  if (index * IntegerSlice::kValues >= out.width) return;
  IntegerSlice& slice = *out.slice(index, row);
  const uint32_t group = at / IntegerSlice::kGroupValues % IntegerSlice::kGroups;
  const uint32_t half = at / kInputRunValues % 2;
  slice.groups[group][size_t{2} * half] = {high[0], high[1], high[2], high[3]};
  slice.groups[group][2 * half + 1] = {low[0], low[1], low[2], low[3]};
  slice.sums[half][group] = sum;
}

// Block (x, y) converts row x of group y.
template <Operand kType>
__global__ void __launch_bounds__(kMaxThreads)
    convert_rows(Rows x, const uint32_t* picks, size_t input_step, Operands out) {
  follow_earlier_kernels();
  const float* row = x.row(picks ? picks[blockIdx.x] : blockIdx.x) + blockIdx.y * input_step;
  const uint32_t index = blockIdx.y * gridDim.x + blockIdx.x;
  const uint32_t own = threadIdx.x * kInputRunValues;
  const uint32_t round_values = blockDim.x * kInputRunValues;
  InputRun run = load_input_run(row, own, out.width);
  float peak = peak_of(run);
  for (uint32_t at = own + round_values; at < out.width; at += round_values) {
    peak = fmaxf(peak, peak_of(load_input_run(row, at, out.width)));
  }
  peak = warp_max(peak);
  auto* peaks = shared_memory<float>();
  if (threadIdx.x % kWarpSize == 0) peaks[threadIdx.x / kWarpSize] = peak;
  __syncthreads();
  for (unsigned warp = 0; warp < blockDim.x / kWarpSize; ++warp) peak = fmaxf(peak, peaks[warp]);

  const float unit = unit_for<kType>(peak);
  if (threadIdx.x == 0) out.units[index] = unit;
  for (uint32_t first = 0; first < out.width; first += round_values) {
    if (first > 0) run = load_input_run(row, first + own, out.width);
    if constexpr (kType == Operand::kInt8) {
      store_integers(run, 1 / unit, out, index, first + own);
    } else {
      store_floats<kType>(run, 1 / unit, out, index, first + own);
    }
  }
}

auto choose_kernel(Operand type) {
  if (type == Operand::kInt8) return convert_rows<Operand::kInt8>;
  return type == Operand::kBf16 ? convert_rows<Operand::kBf16> : convert_rows<Operand::kF16>;
}

// Integers take more room than floats.
size_t row_bytes(size_t width) {
  return round_up(width, Operands::kPadding) / IntegerSlice::kValues * sizeof(IntegerSlice);
}

}  // namespace

size_t scratch_per_input(size_t width) { return row_bytes(width) + sizeof(float); }

Operands make_operands(CudaDevice& device, const Inputs& inputs, Operand type, uint8_t* scratch) {
  const auto width = static_cast<uint32_t>(inputs.x.width);
  const auto rows = static_cast<uint32_t>(inputs.count() * inputs.groups.count);
  const Operands operands{
      reinterpret_cast<uint4*>(scratch),
      reinterpret_cast<float*>(scratch + rows * row_bytes(width)), rows, width,
      static_cast<uint32_t>(round_up(width, Operands::kPadding) / Operands::kChunkValues)};
  const uint32_t* picks = inputs.picks.empty() ? nullptr : device.stage(inputs.picks);
  const unsigned threads = std::min<size_t>(ceil_div(width, kWarpValues) * kWarpSize, kMaxThreads);
  device.launch(
      choose_kernel(type),
      {dim3(inputs.count(), inputs.groups.count), threads, kMaxThreads / kWarpSize * sizeof(float)},
      inputs.x, picks, inputs.groups.input_step, operands);
  return operands;
}

}  // namespace spillway::cuda
