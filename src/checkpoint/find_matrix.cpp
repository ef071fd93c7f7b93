#include "checkpoint/find_matrix.h"

#include <array>
#include <string>

#include "base/arithmetic.h"
#include "base/error.h"

namespace spillway {
namespace {

constexpr size_t kFp8BlockSize = 128;

// A tensor by which an unsupported method is known. Its suffix follows the module's name, which is
// the matrix's without ".weight".
struct ForeignMark {
  std::string_view suffix;
  std::string_view method;
};

constexpr auto kForeignMarks = std::to_array<ForeignMark>({
    {".qweight", "GPTQ or AWQ"},
    {".weight.absmax", "bitsandbytes"},
    {".SCB", "bitsandbytes"},
    {".scales", "MLX"},
    {".q_weight", "EXL2"},
    {".trellis", "EXL3"},
    {".W_q", "HQQ"},
    {".codebooks", "AQLM"},
    {"_blocks", "MXFP4"},
    {".pre_quant_scale", "AWQ-smoothed"},
});

std::string describe(const Shape& shape) {
  if (shape.stack == 1) return fmt::format("[{}, {}]", shape.rows, shape.cols);
  return fmt::format("[{}, {}, {}]", shape.stack, shape.rows, shape.cols);
}

class MatrixFinder {
 public:
  MatrixFinder(const TensorTable& tensors, std::string_view name)
      : tensors_(tensors), name_(name), codes_(tensors.find(name)) {
    if (codes_ == nullptr) codes_ = sibling("_packed");
  }

  bool exists() const { return codes_ != nullptr || foreign().tensor != nullptr; }

  std::optional<StoredMatrix> find() const {
    if (const Foreign found = foreign(); found.tensor) unsupported(*found.tensor, found.method);
    if (codes_ == nullptr) return std::nullopt;
    if (codes_->shape.values() == 0) fail(*codes_, "has a dimension of zero");
    if (codes_->type->name == "U8") return nvfp4();
    const std::optional<Encoding> encoding = codes_->type->encoding;
    if (!encoding) unsupported(*codes_, codes_->type->name);
    return *encoding == Encoding::kFp8 ? fp8() : unscaled(*encoding);
  }

 private:
  struct Foreign {
    const Tensor* tensor = nullptr;
    std::string_view method;
  };

  Foreign foreign() const {
    constexpr std::string_view kWeight = ".weight";
    const size_t module_size = name_.size() - (name_.ends_with(kWeight) ? kWeight.size() : 0);
    std::string candidate(name_);
    for (const ForeignMark& mark : kForeignMarks) {
      candidate.erase(module_size).append(mark.suffix);
      if (const Tensor* tensor = tensors_.find(candidate)) return {tensor, mark.method};
    }
    return {};
  }

  const Tensor* sibling(std::string_view suffix) const {
    return tensors_.find(std::string(name_).append(suffix));
  }

  StoredMatrix unscaled(Encoding encoding) const {
    const Shape& shape = codes_->shape;
    return {{encoding, shape.stack * shape.rows, shape.cols}, codes_->bytes};
  }

  StoredMatrix fp8() const {
    const Tensor* scales = sibling("_scale_inv");
    if (scales == nullptr) scales = sibling("_scale");
    if (scales == nullptr) unsupported(*codes_, "FP8 with no weight_scale or weight_scale_inv");
    const std::optional<Encoding> encoding = scales->type->encoding;
    if (!encoding || *encoding == Encoding::kFp8) {
      unsupported(*scales, fmt::format("FP8 with scales in {}", scales->type->name));
    }
    StoredMatrix matrix = unscaled(Encoding::kFp8);
    matrix.format.grid = fp8_grid(*scales, *encoding);
    matrix.scales = scales->bytes;
    return matrix;
  }

  ScaleGrid fp8_grid(const Tensor& scales, Encoding encoding) const {
    const auto [stack, rows, cols] = codes_->shape;
    const Shape& found = scales.shape;
    const Shape blocks{stack, ceil_div(rows, kFp8BlockSize), ceil_div(cols, kFp8BlockSize)};

    if (found.values() == 1) return {encoding, stack * rows, cols};
    // One grid serves a whole stack only if no block straddles two of its matrices.
    if (found == blocks && (stack == 1 || rows % kFp8BlockSize == 0 || blocks.rows == 1)) {
      return {encoding, std::min(kFp8BlockSize, rows), std::min(kFp8BlockSize, cols)};
    }
    if (found == blocks) unsupported(scales, "stacked FP8 whose matrices end in mid-block");
    if (found == Shape{stack, rows, 1} || found == Shape{1, stack, rows}) {
      return {encoding, 1, cols};
    }
    fail(scales, fmt::format("has scales of shape {}, which fit neither blocks of 128 x 128 ({}), "
                             "nor its rows, nor the whole",
                             describe(found), describe(blocks)));
  }

  StoredMatrix nvfp4() const {
    const Tensor* scales = sibling("_scale");
    const Tensor* multiplier = sibling("_scale_2");
    const Tensor* global = multiplier ? multiplier : sibling("_global_scale");
    if (scales == nullptr || scales->type->encoding != Encoding::kFp8 || global == nullptr) {
      unsupported(*codes_, "U8 without NVFP4's FP8 block scales and global scale");
    }

    using formats::Nvfp4;
    const auto [stack, rows, row_bytes] = codes_->shape;
    if (row_bytes % Nvfp4::kBlockBytes != 0) fail(*codes_, "has rows that end in mid-block");
    const Shape blocks{stack, rows, row_bytes / Nvfp4::kBlockBytes};
    if (scales->shape != blocks) {
      fail(*scales, fmt::format("has scales of shape {} where NVFP4 needs {}",
                                describe(scales->shape), describe(blocks)));
    }
    if (global->type->encoding != Encoding::kF32 || global->shape.values() != 1) {
      fail(*global, fmt::format("has a global scale of {} {} where NVFP4 needs one F32",
                                describe(global->shape), global->type->name));
    }
    const MatrixFormat format{
        .encoding = Encoding::kNvfp4,
        .rows = stack * rows,
        .cols = blocks.cols * Nvfp4::kBlockValues,
        .grid = {Encoding::kFp8, 1, Nvfp4::kBlockValues},
        .global = multiplier ? GlobalScale::kMultiplies : GlobalScale::kDivides,
    };
    return {format, codes_->bytes, scales->bytes, global->bytes};
  }

  [[noreturn]] void unsupported(const Tensor& culprit, std::string_view what) const {
    throw Error(
        "{}: tensor '{}' has an unsupported encoding ({}); use safetensors in BF16, FP8 or "
        "NVFP4, or a GGUF made only of Q4_K, Q5_K, Q6_K, Q4_0, Q8_0 and floats",
        culprit.bytes.file->path().string(), name_, what);
  }

  [[noreturn]] void fail(const Tensor& culprit, std::string_view cause) const {
    throw Error("{}: tensor '{}' {}; download the model again, or use another release of it",
                culprit.bytes.file->path().string(), name_, cause);
  }

  const TensorTable& tensors_;
  std::string_view name_;
  const Tensor* codes_;
};

}  // namespace

bool has_matrix(const TensorTable& tensors, std::string_view name) {
  return MatrixFinder(tensors, name).exists();
}

std::optional<StoredMatrix> find_matrix(const TensorTable& tensors, std::string_view name) {
  return MatrixFinder(tensors, name).find();
}

}  // namespace spillway
