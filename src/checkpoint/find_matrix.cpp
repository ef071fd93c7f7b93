#include "checkpoint/find_matrix.h"

#include <array>
#include <bit>
#include <string>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/ggml_types.h"

namespace spillway {
namespace {

constexpr size_t kFp8BlockSize = 128;
constexpr size_t kMxBlockSize = 32;

// A tensor by which an unsupported method is known. Its suffix follows the module's name, which is
// the matrix's without ".weight".
struct ForeignMark {
  std::string_view suffix;
  std::string_view method;
};

constexpr auto kForeignMarks = std::to_array<ForeignMark>({
    {".g_idx", "GPTQ"},
    {".qweight", "GPTQ or AWQ"},
    {".weight_zero_point", "compressed-tensors with zero points"},
    {".weight_g_idx", "compressed-tensors with activation order"},
    {".weight.absmax", "bitsandbytes"},
    {".SCB", "bitsandbytes"},
    {".scales", "MLX"},
    {".q_weight", "EXL2"},
    {".trellis", "EXL3"},
    {".W_q", "HQQ"},
    {".codebooks", "AQLM"},
    {"_blocks", "MXFP4 in gpt-oss's layout"},
    {".pre_quant_scale", "AWQ-smoothed"},
});

std::string describe(const Shape& shape) {
  if (shape.stack == 1) return fmt::format("[{}, {}]", shape.rows, shape.cols);
  return fmt::format("[{}, {}, {}]", shape.stack, shape.rows, shape.cols);
}

std::optional<Encoding> scale_encoding(const Tensor& scales) {
  return scales.type->name == "F8_E8M0" ? Encoding::kUe8m0 : scales.type->encoding;
}

// The MX formats' exponents are often declared as plain bytes.
bool holds_exponents(const Tensor& scales) {
  return scales.type->name == "F8_E8M0" || scales.type->name == "U8";
}

class MatrixFinder {
 public:
  MatrixFinder(const TensorTable& tensors, std::string_view name)
      : tensors_(tensors), name_(name), codes_(tensors.find(name)) {
    if (codes_ == nullptr) codes_ = sibling("_packed");
  }

  bool exists() const { return codes_ != nullptr || foreign().tensor != nullptr; }

  std::optional<StoredMatrix> find(size_t rows, size_t cols) const {
    if (const Foreign found = foreign(); found.tensor) unsupported(*found.tensor, found.method);
    if (codes_ == nullptr) return std::nullopt;
    if (codes_->shape.values() == 0) fail(*codes_, "has a dimension of zero");
    if (codes_->type->encoding && is_ggml_encoding(*codes_->type))
      return ggml(*codes_->type->encoding);
    if (codes_->type->name == "U8" || codes_->type->name == "I8") {
      if (const Tensor* scales = sibling(".qs")) return flattened(*scales, rows, cols);
      if (const Tensor* scales = module_tensor(".scale")) return fp4(*scales);
    }
    if (const Tensor* scales = sibling("_scale")) {
      if (codes_->type->name == "I32") return packed_integers(*scales, cols);
      if (codes_->type->name == "I8") unsupported(*codes_, "compressed-tensors' W8A8");
      if (codes_->type->name == "U8" && holds_exponents(*scales)) {
        return scaled_by_block(Encoding::kFp4, *scales, Encoding::kUe8m0);
      }
    }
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
    std::string candidate(module_name());
    for (const ForeignMark& mark : kForeignMarks) {
      candidate.erase(module_name().size()).append(mark.suffix);
      if (const Tensor* tensor = tensors_.find(candidate)) return {tensor, mark.method};
    }
    return {};
  }

  std::string_view module_name() const {
    constexpr std::string_view kWeight = ".weight";
    return name_.substr(0, name_.size() - (name_.ends_with(kWeight) ? kWeight.size() : 0));
  }

  const Tensor* module_tensor(std::string_view suffix) const {
    return tensors_.find(std::string(module_name()).append(suffix));
  }

  const Tensor* sibling(std::string_view suffix) const {
    return tensors_.find(std::string(name_).append(suffix));
  }

  StoredMatrix unscaled(Encoding encoding) const {
    const Shape& shape = codes_->shape;
    return {{encoding, shape.stack * shape.rows, shape.cols}, codes_->bytes};
  }

  // A GGUF's matrix of any type may have a global scale, and a stack of experts one for each.
  StoredMatrix ggml(Encoding encoding) const {
    StoredMatrix matrix = unscaled(encoding);
    const Tensor* scale = module_tensor(".scale");
    if (scale == nullptr) return matrix;
    const uint64_t count = name_.ends_with("_exps.weight") ? codes_->shape.stack : 1;
    if (scale->type->encoding != Encoding::kF32 || scale->shape.values() != count) {
      fail(*scale, fmt::format("has a scale of {} {} where it needs {} F32", describe(scale->shape),
                               scale->type->name, count));
    }
    matrix.format.global = GlobalScale::kMultiplies;
    matrix.global_scale = scale->bytes;
    return matrix;
  }

  StoredMatrix fp8() const {
    const Tensor* scales = sibling("_scale_inv");
    if (scales == nullptr) scales = sibling("_scale");
    if (scales == nullptr) scales = module_tensor(".scale");
    if (scales == nullptr)
      unsupported(*codes_, "FP8 with no weight_scale, weight_scale_inv or scale");
    const auto [stack, rows, cols] = codes_->shape;
    const bool is_mx = holds_exponents(*scales) &&
                       scales->shape == Shape{stack, rows, ceil_div(cols, kMxBlockSize)};
    const std::optional<Encoding> encoding = is_mx ? Encoding::kUe8m0 : scale_encoding(*scales);
    if (!encoding || *encoding == Encoding::kFp8) {
      unsupported(*scales, fmt::format("FP8 with scales in {}", scales->type->name));
    }
    StoredMatrix matrix = unscaled(Encoding::kFp8);
    matrix.format.grid =
        is_mx ? ScaleGrid{*encoding, 1, kMxBlockSize} : fp8_grid(*scales, *encoding);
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

    StoredMatrix matrix = scaled_by_block(Encoding::kNvfp4, *scales, Encoding::kFp8);
    if (global->type->encoding != Encoding::kF32 || global->shape.values() != 1) {
      fail(*global, fmt::format("has a global scale of {} {} where NVFP4 needs one F32",
                                describe(global->shape), global->type->name));
    }
    matrix.format.global = multiplier ? GlobalScale::kMultiplies : GlobalScale::kDivides;
    matrix.global_scale = global->bytes;
    return matrix;
  }

  StoredMatrix fp4(const Tensor& scales) const {
    if (scale_encoding(scales) != Encoding::kUe8m0) {
      unsupported(scales,
                  fmt::format("{} with scales in {}", codes_->type->name, scales.type->name));
    }
    return scaled_by_block(Encoding::kFp4, scales, Encoding::kUe8m0);
  }

  // Codes that are declared as bytes, with a scale for each block.
  StoredMatrix scaled_by_block(Encoding encoding, const Tensor& scales, Encoding of_scales) const {
    const auto [method, block_values, block_bytes] = info(encoding);
    const auto [stack, rows, row_bytes] = codes_->shape;
    if (row_bytes % block_bytes != 0) fail(*codes_, "has rows that end in mid-block");
    const Shape blocks{stack, rows, row_bytes / block_bytes};
    if (scales.shape != blocks) {
      fail(scales, fmt::format("has scales of shape {} where {} needs {}", describe(scales.shape),
                               method, describe(blocks)));
    }
    return {{encoding, stack * rows, blocks.cols * block_values, {of_scales, 1, block_values}},
            codes_->bytes,
            scales.bytes};
  }

  // compressed-tensors packs codes of any width into words, so the columns must tell the width.
  StoredMatrix packed_integers(const Tensor& scales, size_t cols) const {
    const auto [stack, rows, words] = codes_->shape;
    if (cols == 0) unsupported(*codes_, "packed integers, where floats are needed");
    if (words * 8 != cols) {
      unsupported(*codes_, fmt::format("compressed-tensors' W{}A16", words * 32 / cols));
    }
    const std::optional<Encoding> encoding = scales.type->encoding;
    if (!encoding || *encoding == Encoding::kFp8) {
      unsupported(scales, fmt::format("W4A16 with scales in {}", scales.type->name));
    }
    const uint64_t cells = scales.shape.cols;
    if (scales.shape != Shape{stack, rows, cells} || cells == 0 || cols % cells != 0) {
      fail(scales,
           fmt::format("has scales of shape {}, which do not divide its rows into equal groups",
                       describe(scales.shape)));
    }
    const size_t group = cols / cells;
    if (cells > 1 && (group < formats::kSmallestIntegerGroup || !std::has_single_bit(group))) {
      unsupported(scales, fmt::format("W4A16 in groups of {}", group));
    }
    return {
        {Encoding::kInt4, stack * rows, cols, {*encoding, 1, group}}, codes_->bytes, scales.bytes};
  }

  // colibri's containers record neither shape nor encoding, so the two lengths must tell.
  StoredMatrix flattened(const Tensor& scales, size_t rows, size_t cols) const {
    if (cols == 0) unsupported(*codes_, "flattened integers, where floats are needed");
    if (scales.type->encoding != Encoding::kF32) {
      unsupported(scales, fmt::format("flattened integers with scales in {}", scales.type->name));
    }
    const uint64_t bytes = codes_->bytes.size;
    const uint64_t cells = scales.shape.values();
    // How many rows of this size the codes make, or 0 if they cannot be the matrix's.
    const auto rows_of = [&](uint64_t row_bytes) {
      const uint64_t found = bytes % row_bytes == 0 ? bytes / row_bytes : 0;
      return rows == 0 || rows == found ? found : 0;
    };
    const auto fits = [&](uint64_t row_bytes, size_t group) {
      return cells != 0 && cells == rows_of(row_bytes) * ceil_div(cols, group);
    };
    const auto matrix = [&](Encoding encoding, size_t group) -> StoredMatrix {
      return {{encoding, rows_of(encoded_bytes(encoding, cols)), cols, {Encoding::kF32, 1, group}},
              codes_->bytes,
              scales.bytes};
    };

    if (fits(cols, cols)) return matrix(Encoding::kInt8, cols);
    for (const size_t group : std::array<size_t, 3>{cols, 128, 64}) {
      if (!fits(ceil_div(cols, 2), group)) continue;
      if (cols % 2 != 0) unsupported(*codes_, "colibri's int4 with an odd number of columns");
      return matrix(Encoding::kInt4, group);
    }
    if (fits(ceil_div(cols, 4), cols)) unsupported(*codes_, "colibri's int2");
    if (fits(ceil_div(cols, 64) * 24, 64)) unsupported(*codes_, "colibri's int3");
    if (cells == 1 && rows_of(ceil_div(cols, 256) * 98) != 0)
      unsupported(*codes_, "colibri's E8 lattice");
    if (rows != 0 && bytes == rows * cols &&
        cells == ceil_div(rows, kFp8BlockSize) * ceil_div(cols, kFp8BlockSize)) {
      unsupported(*codes_, "colibri's FP8");
    }
    fail(*codes_,
         fmt::format("has {} bytes and {} scales, which are neither int8 by rows nor int4 by rows "
                     "or in groups of 64 or 128 for the shape that the model's settings call for",
                     bytes, cells));
  }

  [[noreturn]] void unsupported(const Tensor& culprit, std::string_view what) const {
    throw Error("{}: tensor '{}' has an unsupported encoding ({}); {}",
                culprit.bytes.file->path().string(), name_, what, kUseSupportedEncoding);
  }

  [[noreturn]] void fail(const Tensor& culprit, std::string_view cause) const {
    throw Error("{}: tensor '{}' {}; use another release of the model",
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

std::optional<StoredMatrix> find_matrix(const TensorTable& tensors, std::string_view name,
                                        size_t rows, size_t cols) {
  return MatrixFinder(tensors, name).find(rows, cols);
}

}  // namespace spillway
