#include <algorithm>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/softmax.cuh"

// One entry is under way at a time, or two with an overlap. The state is [slot, channel] of their
// PartialSums, and entries take the slots in turn.
namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 128;
static_assert(sizeof(PartialSum) == Compression{.width = 1}.state_floats() * sizeof(float));

struct Tokens {
  Rows values;
  Rows scores;
  Compression compression;
  unsigned position;

  // Adds one column of those of a block's tokens that are here.
  __device__ void add_block(unsigned block, unsigned column, PartialSum& partial) const {
    const unsigned start = block * compression.ratio;
    const unsigned end = min(start + compression.ratio, position + values.count);
#pragma unroll 4
    for (unsigned at = max(start, position); at < end; ++at) {
      const float bias = compression.bias[(at - start) * compression.input_width() + column];
      const float score = scores.row(at - position)[column] + bias;
      partial.add({{score * kLog2E, 1}, values.row(at - position)[column]});
    }
  }

  __device__ PartialSum continued(PartialSum partial, unsigned entry, unsigned channel) const {
    if (compression.overlap && entry > 0) add_block(entry - 1, channel, partial);
    add_block(entry, compression.overlap ? compression.width + channel : channel, partial);
    return partial;
  }
};

// A thread for each channel of the x-th entry that was not complete before. A thread that starts
// from a slot also fills it again, so no other has to wait for it.
__global__ void __launch_bounds__(kThreads)
    compress_blocks(const __grid_constant__ Tokens tokens, unsigned slots, PartialSum* state,
                    Rows out) {
  follow_earlier_kernels();
  const unsigned channel = blockIdx.y * kThreads + threadIdx.x;
  if (channel >= tokens.compression.width) return;
  const unsigned entry =
      tokens.position / static_cast<unsigned>(tokens.compression.ratio) + blockIdx.x;
  PartialSum& slot = state[entry % slots * tokens.compression.width + channel];
  const bool resumes = blockIdx.x < slots;
  PartialSum partial;
  if (resumes && slot.softmax.total != 0) partial = slot;
  partial = tokens.continued(partial, entry, channel);
  if (blockIdx.x < out.count) {
    out.row(blockIdx.x)[channel] = partial.sum / partial.softmax.total;
    if (resumes)
      partial = tokens.continued({}, entry + round_up(out.count - blockIdx.x, slots), channel);
  }
  if (resumes) slot = partial;
}

}  // namespace

void CudaDevice::compress(Rows values, Rows scores, const Compression& compression, float* state,
                          size_t position, Rows out) {
  const size_t slots = compression.overlap ? 2 : 1;
  const size_t completed = compression.completed(position, values.count);
  launch(compress_blocks,
         {dim3(std::max(completed, slots), ceil_div(compression.width, kThreads)), kThreads},
         {values, scores, compression, static_cast<unsigned>(position)}, slots,
         reinterpret_cast<PartialSum*>(state), out.slice(0, completed));
}

}  // namespace spillway::cuda
