#include "device/cuda/matmul/matmul.cuh"

#include <algorithm>
#include <array>
#include <bitset>

#include "base/error.h"
#include "device/cuda/matmul/decoders.cuh"
#include "device/cuda/matmul/kernels.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kFewInputs = 8;
// With fewer of either, F32 tiles would be too few or too empty.
constexpr size_t kFloatTileInputs = 128;
constexpr size_t kFloatTileRows = 16;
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

Operand operand_of(Encoding encoding) {
  return visit_weight_encoding(encoding,
                               []<typename Format>(Format) { return Decoder<Format>::kOperand; });
}

bool suits_float_tiles(const Product& product, const Inputs& inputs) {
  const Encoding encoding = product.weights->format.encoding;
  return (encoding == Encoding::kF32 || encoding == Encoding::kF16 ||
          encoding == Encoding::kBf16) &&
         product.gate == nullptr && inputs.picks.empty() && inputs.groups.count == 1 &&
         product.out.count >= kFloatTileInputs && product.out.width >= kFloatTileRows;
}

// Products with equal methods share a launch.
struct Method {
  enum class Kernel : uint8_t { kFloats, kFloatTiles, kTensorCores };

  Kernel kernel = Kernel::kFloats;
  Encoding encoding{};  // unless the kernel is kFloats, which mixes them

  bool operator==(const Method&) const = default;
};

void run(CudaDevice& device, Method method, const Inputs& inputs, std::span<const Task> tasks,
         uint8_t* scratch) {
  if (method.kernel == Method::Kernel::kFloats) {
    multiply_floats(device, inputs, tasks);
  } else if (method.kernel == Method::Kernel::kFloatTiles) {
    multiply_float_tiles(device, method.encoding, inputs.x, tasks);
  } else if (operand_of(method.encoding) == Operand::kInt8) {
    multiply_int8_tiles(device, method.encoding, inputs, tasks, scratch);
  } else {
    multiply_tiles(device, method.encoding, inputs, tasks, scratch);
  }
}

// Up to kMaxTasks products.
void multiply_some(CudaDevice& device, const Inputs& inputs, std::span<const Product> products,
                   uint8_t* scratch) {
  // A product with few inputs joins those of its encoding that take tensor cores.
  std::bitset<kEncodingCount> on_tensor_cores;
  for (const Product& product : products) {
    const Encoding encoding = product.weights->format.encoding;
    if (product.out.count > kFewInputs && !product.precise && !device.reference() &&
        operand_of(encoding) != Operand::kF32) {
      on_tensor_cores.set(static_cast<size_t>(encoding));
    }
  }
  const auto method_of = [&](const Product& product) -> Method {
    const Encoding encoding = product.weights->format.encoding;
    if (!product.precise && on_tensor_cores[static_cast<size_t>(encoding)]) {
      return {Method::Kernel::kTensorCores, encoding};
    }
    if (suits_float_tiles(product, inputs)) return {Method::Kernel::kFloatTiles, encoding};
    return {};
  };

  std::bitset<kMaxTasks> done;
  std::array<Task, kMaxTasks> tasks;
  for (size_t first = 0; first < products.size(); ++first) {
    if (done[first]) continue;
    const Method method = method_of(products[first]);
    size_t count = 0;
    for (size_t i = first; i < products.size(); ++i) {
      if (method_of(products[i]) != method) continue;
      tasks[count++] = make_task(products[i], inputs);
      done.set(i);
    }
    run(device, method, inputs, {tasks.data(), count}, scratch);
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
