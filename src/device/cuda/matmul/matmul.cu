#include "device/cuda/matmul/matmul.cuh"

#include <algorithm>
#include <array>
#include <bitset>
#include <optional>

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
Task make_task_of(const Product& product, const Inputs& inputs) {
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
          width % Run::kRun == 0 && std::ranges::all_of(sides, is_aligned<Run>),
          second.format.encoding,
          static_cast<uint32_t>(width)};
}

bool suits_tiles(Encoding encoding) {
  return visit_weight_encoding(
      encoding, []<typename Format>(Format) { return Decoder<Format>::kOperand != Operand::kF32; });
}

// Up to kMaxTasks products.
void multiply_some(CudaDevice& device, const Inputs& inputs, std::span<const Product> products,
                   uint8_t* scratch) {
  std::bitset<kEncodingCount> tiled;
  for (const Product& product : products) {
    const Encoding encoding = product.weights->format.encoding;
    if (product.out.count > kFewInputs && !product.precise && !device.reference() &&
        suits_tiles(encoding)) {
      tiled.set(static_cast<size_t>(encoding));
    }
  }
  // Gathers the products that are tiled in this encoding, or with none those that are not tiled.
  std::array<Task, kMaxTasks> storage;
  const auto gather = [&](std::optional<Encoding> wanted) {
    size_t count = 0;
    for (const Product& product : products) {
      const Encoding encoding = product.weights->format.encoding;
      const bool is_tiled = !product.precise && tiled[static_cast<size_t>(encoding)];
      if (is_tiled ? wanted == encoding : !wanted) storage[count++] = make_task(product, inputs);
    }
    return std::span(storage.data(), count);
  };
  multiply_floats(device, inputs, gather(std::nullopt));
  for (size_t i = 0; i < kEncodingCount; ++i) {
    const auto encoding = static_cast<Encoding>(i);
    if (tiled[i]) multiply_tiles(device, encoding, inputs, gather(encoding), scratch);
  }
}

}  // namespace

Task make_task(const Product& product, const Inputs& inputs) {
  return visit_weight_encoding(product.weights->format.encoding, [&]<typename Format>(Format) {
    return make_task_of<Decoder<Format>>(product, inputs);
  });
}

void multiply(CudaDevice& device, const Inputs& inputs, std::span<const Product> products,
              uint8_t* scratch) {
  for (size_t first = 0; first < products.size(); first += kMaxTasks) {
    multiply_some(device, inputs,
                  products.subspan(first, std::min(kMaxTasks, products.size() - first)), scratch);
  }
}

}  // namespace spillway::cuda
