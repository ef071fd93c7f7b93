#include "checkpoint/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"
#include "checkpoint/ggml_types.h"
#include "checkpoint/gguf_names.h"

// A file is "GGUF", a version, two counts, the metadata, the tensors' descriptions, and then, from
// the next multiple of the alignment, the data.
namespace spillway {
namespace {

static_assert(std::endian::native == std::endian::little);

// Each is many times what the largest published model needs.
constexpr uint64_t kMaxHeaderBytes = 256 * kMiB;
constexpr uint64_t kMaxKeys = 4096;
constexpr uint64_t kMaxArrayValues = uint64_t{1} << 23;  // in all arrays together
constexpr uint64_t kMaxTensors = uint64_t{1} << 20;
constexpr int kMaxArrayDepth = 8;

constexpr uint32_t kMaxDimensions = 4;
constexpr uint64_t kDefaultAlignment = 32;

// clang-format off
enum class ValueType : uint8_t {
  kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64
};
// clang-format on

// Reads a header from its start. Its length is not recorded, so the file is read in pieces.
class Cursor {
 public:
  Cursor(const File& file, BeforeRead before_read)
      : file_(file), before_read_(std::move(before_read)) {}

  uint64_t position() const { return position_; }

  // Valid until the next call.
  std::string_view bytes(uint64_t count) {
    if (count > kMaxHeaderBytes - position_) fail_header(file_, "it is impossibly long");
    if (count > unread_.size()) refill(count);
    const std::string_view taken = unread_.substr(0, count);
    unread_.remove_prefix(count);
    position_ += count;
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value{};
    const std::string_view raw = bytes(sizeof value);
    std::memcpy(&value, raw.data(), raw.size());
    return value;
  }

  std::string string() { return std::string(bytes(number<uint64_t>())); }

 private:
  void refill(uint64_t count) {
    check_length(file_, position_ + count);
    piece_.resize(std::min(std::max(count, 256 * kKiB), file_.size() - position_));
    if (before_read_) before_read_(position_ + piece_.size());
    file_.read(position_, std::as_writable_bytes(std::span(piece_)));
    unread_ = piece_;
  }

  const File& file_;
  BeforeRead before_read_;
  std::string piece_;
  std::string_view unread_;
  uint64_t position_ = 0;
};

class HeaderReader {
 public:
  explicit HeaderReader(const File& file, BeforeRead before_read = {})
      : file_(file), cursor_(file, std::move(before_read)) {}

  // Adds the file's tensors and returns its metadata.
  Json read(TensorTable& tensors) {
    check_format();
    const uint64_t tensor_count = count(kMaxTensors, "tensors");
    Json metadata = read_metadata(count(kMaxKeys, "metadata keys"));

    std::vector<std::pair<std::string, Tensor>> described;
    while (described.size() < tensor_count) {
      std::string name = cursor_.string();
      const Tensor tensor = read_tensor(name);
      if (!described.empty()) check_room(described.back(), tensor.bytes.offset);
      described.emplace_back(std::move(name), tensor);
    }

    const uint64_t unit = alignment(metadata);
    const uint64_t data_start = round_up(cursor_.position(), unit);
    for (auto& [name, tensor] : described) {
      if (tensor.bytes.offset % unit != 0) fail_tensor(name, "is not aligned");
      tensor.bytes.offset += data_start;
      check_length(file_, tensor.bytes.end());
      if (tensors.add(name, tensor) != nullptr) fail_tensor(name, "appears twice");
    }
    return metadata;
  }

 private:
  void check_format() {
    if (cursor_.bytes(4) != "GGUF") {
      throw Error("{}: not a GGUF file; name a GGUF file, or the folder of a safetensors model",
                  file_.path().string());
    }
    const auto version = cursor_.number<uint32_t>();
    if (version != 2 && version != 3) {
      throw Error(
          "{}: GGUF version {} is not supported; use a little-endian file of version 2 or 3",
          file_.path().string(), version);
    }
  }

  uint64_t count(uint64_t limit, std::string_view things) {
    const auto claimed = cursor_.number<uint64_t>();
    if (claimed > limit) fail_header(file_, fmt::format("it claims {} {}", claimed, things));
    return claimed;
  }

  Json read_metadata(uint64_t key_count) {
    Json::object_t metadata;
    // Its keys are const, so growing would copy every value, the vocabulary included.
    metadata.reserve(key_count);
    while (metadata.size() < key_count) {
      const std::string key = cursor_.string();
      if (!metadata.emplace(key, read_value(read_value_type(), 0)).second) {
        fail_header(file_, fmt::format("key {:.200?} appears twice", key));
      }
    }
    return metadata;
  }

  ValueType read_value_type() {
    const auto id = cursor_.number<uint32_t>();
    if (id > static_cast<uint32_t>(ValueType::kF64)) {
      fail_header(file_, fmt::format("a metadata value has the unknown type {}", id));
    }
    return static_cast<ValueType>(id);
  }

  Json read_value(ValueType type, int depth) {
    // clang-format off
    switch (type) {
      case ValueType::kU8:     return cursor_.number<uint8_t>();
      case ValueType::kI8:     return cursor_.number<int8_t>();
      case ValueType::kU16:    return cursor_.number<uint16_t>();
      case ValueType::kI16:    return cursor_.number<int16_t>();
      case ValueType::kU32:    return cursor_.number<uint32_t>();
      case ValueType::kI32:    return cursor_.number<int32_t>();
      case ValueType::kU64:    return cursor_.number<uint64_t>();
      case ValueType::kI64:    return cursor_.number<int64_t>();
      case ValueType::kF32:    return cursor_.number<float>();
      case ValueType::kF64:    return cursor_.number<double>();
      case ValueType::kBool:   return cursor_.number<uint8_t>() != 0;
      case ValueType::kString: return cursor_.string();
      case ValueType::kArray:  return read_array(depth);
    }
    // clang-format on
    __builtin_unreachable();
  }

  Json read_array(int depth) {
    if (depth == kMaxArrayDepth) fail_header(file_, "its arrays nest too deeply");
    const ValueType type = read_value_type();
    const uint64_t size = count(kMaxArrayValues - array_values_, "values in an array");
    array_values_ += size;
    check_length(file_, cursor_.position() + size);
    Json::array_t values(size);
    for (Json& value : values) value = read_value(type, depth + 1);
    return values;
  }

  // Its offset still counts from the start of the data.
  Tensor read_tensor(std::string_view name) {
    const auto rank = cursor_.number<uint32_t>();
    if (rank > kMaxDimensions) fail_tensor(name, "has too many dimensions");
    std::vector<uint64_t> dimensions(rank);
    for (uint64_t& dimension : dimensions) dimension = cursor_.number<uint64_t>();
    std::ranges::reverse(dimensions);  // GGUF has the innermost first
    const std::optional<Shape> shape = Shape::fold(dimensions);
    if (!shape) fail_tensor(name, "is impossibly large");

    const auto type_id = cursor_.number<uint32_t>();
    const TensorType* type = find_ggml_type(type_id);
    if (type == nullptr) {
      throw Error(
          "{}: tensor {:.200?} has an unsupported encoding (ggml type {}), from a fork or a later "
          "version of llama.cpp; use another quantisation, such as Q4_K_M or Q8_0",
          file_.path().string(), name, type_id);
    }
    // A type of unknown size has no encoding either, so it is refused when it is asked for.
    uint64_t size = 0;
    if (type->block_values != 0) {
      if (shape->cols % type->block_values != 0) fail_layout(name, *type, "rows end in mid-block");
      size = shape->values() / type->block_values * type->block_bytes;
    }

    const auto offset = cursor_.number<uint64_t>();
    if (offset > kMaxFileBytes) fail_tensor(name, "has an impossible offset");
    return {type, *shape, {&file_, offset, size}, rank};
  }

  void check_room(const std::pair<std::string, Tensor>& earlier, uint64_t next_offset) const {
    const auto& [name, tensor] = earlier;
    if (tensor.bytes.offset < next_offset && next_offset < tensor.bytes.end()) {
      fail_layout(name, *tensor.type, "bytes run into the next tensor's");
    }
  }

  uint64_t alignment(const Json& metadata) const {
    const Json stated = metadata.value("general.alignment", Json(kDefaultAlignment));
    const uint64_t unit = stated.is_number_integer() ? stated.get<uint64_t>() : 0;
    if (!std::has_single_bit(unit) || unit > kGiB) {
      fail_header(file_, "general.alignment is not a power of two up to 2^30");
    }
    return unit;
  }

  [[noreturn]] void fail_tensor(std::string_view name, std::string_view cause) const {
    fail_header(file_, fmt::format("tensor {:.200?} {}", name, cause));
  }

  // The file may be whole: forks of llama.cpp give some of its types' numbers to other layouts.
  [[noreturn]] void fail_layout(std::string_view name, const TensorType& type,
                                std::string_view cause) const {
    throw Error(
        "{}: tensor {:.200?} is not laid out as llama.cpp's {} (its {}); use another release of "
        "the model",
        file_.path().string(), name, type.name, cause);
  }

  const File& file_;
  Cursor cursor_;
  uint64_t array_values_ = 0;
};

bool contradicts(const Json& metadata, std::string_view key, uint64_t actual) {
  const auto stated = metadata.find(key);
  return stated != metadata.end() && *stated != actual;
}

}  // namespace

WeightFiles read_gguf_model(const std::filesystem::path& part, TensorTable& tensors,
                            Json& metadata) {
  WeightFiles files = open_weight_files(gguf_parts(part));
  for (size_t i = 0; i < files.size(); ++i) {
    Json own = HeaderReader(*files[i]).read(tensors);
    // llama-gguf-split --merge leaves a count of 0.
    const bool miscounted =
        contradicts(own, "split.count", files.size()) && contradicts(own, "split.count", 0);
    if (miscounted || contradicts(own, "split.no", i)) {
      throw Error(
          "{}: a part of a split model under the wrong name; give each part its original "
          "name, which ends like -00001-of-00003.gguf",
          files[i]->path().string());
    }
    if (i == 0) metadata = std::move(own);
  }
  if (files.size() > 1 && contradicts(metadata, "split.tensors.count", tensors.size())) {
    throw Error("{}: its parts come from different models; take them all from one release",
                files.front()->path().string());
  }
  return files;
}

void walk_gguf_header(const File& file, const BeforeRead& before_read) {
  TensorTable tensors;
  HeaderReader(file, before_read).read(tensors);
}

}  // namespace spillway
