#include "device/cuda/matmul/matmul.cuh"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "device/cuda/matmul/decoders.cuh"
#include "device/cuda/matmul/kernels.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kFewInputs = 8;
constexpr size_t kMaxTasks = 256;

Weights describe(const Matrix& matrix) {
  const MatrixFormat& format = matrix.format;
  Weights weights{matrix.codes,
                  matrix.scales,
                  matrix.global_scale,
                  static_cast<uint32_t>(format.row_bytes()),
                  static_cast<uint32_t>(format.grid_row_bytes()),
                  static_cast<uint32_t>(format.grid.block_rows),
                  static_cast<uint32_t>(format.grid.block_cols),
                  format.grid.encoding,
                  format.global};
  if (!format.has_grid()) {
    // A decoder loads a cell all the same, since a branch would cost it registers.
    weights.scales = matrix.codes;
    weights.block_rows = weights.block_cols = UINT32_MAX;
    weights.grid_encoding = Weights::kNoGrid;
  }
  return weights;
}

template <typename Run>
bool is_aligned(const Weights& matrix) {
  const auto address = [](const uint8_t* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  return (address(matrix.codes) | matrix.row_bytes) % Run::kAlignment == 0 &&
         (address(matrix.scales) | matrix.grid_row_bytes) % 2 == 0;
}

template <typename Run>
Task make_task(const Product& product, const Inputs& inputs) {
  const size_t width = inputs.x.width;
  const Matrix& second = *product.weights;
  const Matrix& first = product.gate ? *product.gate : second;
  for (const MatrixFormat* format : {&first.format, &second.format}) {
    require(format->cols == width && format->rows == inputs.groups.count * product.out.width,
            "multiply: wrong shape");
    require(Run::accepts(*format), "multiply: these scales do not go with this encoding");
  }
  const std::array sides{describe(first), describe(second)};
  return {sides,
          product.out.data,
          product.out.stride,
          0,
          static_cast<uint32_t>(product.out.width),
          static_cast<uint32_t>(product.first_input),
          static_cast<uint32_t>(product.out.count),
          product.limit,
          product.gate != nullptr,
          width % Run::kRun == 0 && std::ranges::all_of(sides, is_aligned<Run>)};
}

// Runs those of the products that have this encoding.
template <typename Run>
void multiply_encoding(CudaDevice& device, Encoding encoding, const Inputs& inputs,
                       std::span<const Product> products, uint8_t* scratch) {
  std::array<Task, kMaxTasks> storage;
  size_t count = 0;
  size_t precise = 0;  // these come first
  bool few = true;
  for (const Product& product : products) {
    if (product.weights->format.encoding != encoding) continue;
    storage[count++] = make_task<Run>(product, inputs);
    if (product.precise) std::swap(storage[precise++], storage[count - 1]);
    few = few && product.out.count <= kFewInputs;
  }
  if (few || device.reference() || Run::kOperand == Operand::kF32) precise = count;
  const std::span tasks(storage.data(), count);
  if (precise > 0) multiply_floats(device, encoding, inputs, tasks.first(precise));
  if (precise < count) multiply_tiles(device, encoding, inputs, tasks.subspan(precise), scratch);
}

}  // namespace

void multiply(CudaDevice& device, const Inputs& inputs, std::span<const Product> products,
              uint8_t* scratch) {
  for (size_t first = 0; first < products.size(); first += kMaxTasks) {
    const std::span some = products.subspan(first, std::min(kMaxTasks, products.size() - first));
    for (size_t i = 0; i < kEncodingCount; ++i) {
      const auto encoding = static_cast<Encoding>(i);
      visit_weight_encoding(encoding, [&]<typename Format>(Format) {
        multiply_encoding<Decoder<Format>>(device, encoding, inputs, some, scratch);
      });
    }
  }
}

}  // namespace spillway::cuda
