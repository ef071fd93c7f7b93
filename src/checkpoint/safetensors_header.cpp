#include <algorithm>
#include <array>

#include "base/byte_size.h"
#include "base/error.h"
#include "checkpoint/json_scanner.h"
#include "checkpoint/safetensors.h"

// A file is a 64-bit length, that much JSON, then the data. The JSON maps each name to
// {"dtype": "BF16", "shape": [2, 3], "data_offsets": [begin, end]}.
namespace spillway {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr size_t kMaxDimensions = 16;

constexpr auto kDtypes = std::to_array<TensorType>({
    supported_type("F32", Encoding::kF32),
    supported_type("F16", Encoding::kF16),
    supported_type("BF16", Encoding::kBf16),
    supported_type("F8_E4M3", Encoding::kFp8),
    // clang-format off
    {"U8", 1, 1}, {"U16", 1, 2}, {"U32", 1, 4}, {"U64", 1, 8}, {"BOOL", 1, 1},
    {"I8", 1, 1}, {"I16", 1, 2}, {"I32", 1, 4}, {"I64", 1, 8}, {"F64", 1, 8}, {"C64", 1, 8},
    {"F8_E5M2", 1, 1}, {"F8_E8M0", 1, 1}, {"F8_E4M3FNUZ", 1, 1}, {"F8_E5M2FNUZ", 1, 1},
    {"F6_E2M3", 4, 3}, {"F6_E3M2", 4, 3}, {"F4", 2, 1},
    // clang-format on
});
constexpr TensorType kUnknownDtype{"an unknown dtype"};

class HeaderScanner final : public JsonScanner {
 public:
  HeaderScanner(const File& file, uint64_t data_start, const TensorVisitor& visit)
      : file_(file), data_start_(data_start), visit_(visit) {}

 private:
  bool in_tensor() const { return depth() > 0 && outer_key() != "__metadata__"; }

  void on_string(const std::string& text) override {
    if (!in_tensor() || depth() != 2 || inner_key() != "dtype") {
      on_other_scalar();
      return;
    }
    const auto* known = std::ranges::find(kDtypes, text, &TensorType::name);
    type_ = known == kDtypes.end() ? &kUnknownDtype : known;
  }

  void on_count(uint64_t count) override {
    std::vector<uint64_t>* list = current_list();
    if (list == nullptr || depth() != 3) {
      on_other_scalar();
      return;
    }
    if (list->size() == kMaxDimensions) fail("has too many dimensions or offsets");
    list->push_back(count);
  }

  void on_other_scalar() override {
    if (in_tensor() && (depth() == 1 || current_list() != nullptr)) fail("is malformed");
  }

  void on_container_end() override {
    if (!in_tensor() || depth() != 1) return;
    visit_(outer_key(), checked_tensor());
    type_ = nullptr;
    dimensions_.clear();
    offsets_.clear();
  }

  std::vector<uint64_t>* current_list() {
    if (!in_tensor()) return nullptr;
    if (inner_key() == "shape") return &dimensions_;
    return inner_key() == "data_offsets" ? &offsets_ : nullptr;
  }

  Tensor checked_tensor() const {
    if (type_ == nullptr || offsets_.size() != 2) fail("lacks its dtype or offsets");
    const std::optional<Shape> shape = Shape::fold(dimensions_);
    if (!shape) fail("is impossibly large");
    const uint64_t begin = offsets_[0];
    const uint64_t end = offsets_[1];
    if (begin > end || end > kMaxFileBytes) fail("has impossible offsets");
    if (type_->block_values != 0 &&
        shape->values() * type_->block_bytes != (end - begin) * type_->block_values) {
      fail("has a size that does not fit its shape");
    }
    check_length(file_, data_start_ + end);
    return {type_, *shape, {&file_, data_start_ + begin, end - begin}, dimensions_.size()};
  }

  [[noreturn]] void fail(std::string_view cause) const {
    fail_header(file_, fmt::format("tensor {:.200?} {}", outer_key(), cause));
  }

  const File& file_;
  uint64_t data_start_;
  const TensorVisitor& visit_;
  // Of the tensor being read.
  const TensorType* type_ = nullptr;
  std::vector<uint64_t> dimensions_;
  std::vector<uint64_t> offsets_;
};

}  // namespace

void read_safetensors_header(const File& file, const TensorVisitor& visit) {
  uint64_t length = 0;
  check_length(file, sizeof length);
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxHeaderBytes) {
    fail_header(file, fmt::format("it claims to be {} long", format_bytes(length)));
  }
  const uint64_t data_start = sizeof length + length;
  check_length(file, data_start);

  std::string text(length, '\0');
  file.read(sizeof length, std::as_writable_bytes(std::span(text)));
  if (!HeaderScanner(file, data_start, visit).scan(text)) {
    fail_header(file, "not a JSON table of tensors");
  }
}

}  // namespace spillway
