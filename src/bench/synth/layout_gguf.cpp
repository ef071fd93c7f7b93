#include <array>
#include <bit>
#include <ranges>
#include <string_view>

#include "base/error.h"
#include "bench/synth/layout.h"
#include "checkpoint/ggml_types.h"

namespace spillway::synth {
namespace {

constexpr uint32_t kVersion = 3;
constexpr size_t kAlignment = 32;

enum class ValueType : uint8_t { kU32 = 4, kI32, kF32, kBool, kString, kArray };

// llama.cpp wants a lone integer unsigned, and those of an array signed.
ValueType type_of(const Json& value, ValueType integer) {
  if (value.is_number_integer()) return integer;
  if (value.is_number_float()) return ValueType::kF32;
  if (value.is_boolean()) return ValueType::kBool;
  if (value.is_string()) return ValueType::kString;
  require(value.is_array() && !value.empty(), "GGUF metadata has a type");
  return ValueType::kArray;
}

struct Header {
  std::string bytes = "GGUF";

  template <typename Number>
  void number(Number value) {
    const auto raw = std::bit_cast<std::array<char, sizeof value>>(value);
    bytes.append(raw.data(), raw.size());
  }

  void string(std::string_view text) {
    number<uint64_t>(text.size());
    bytes += text;
  }

  void type(ValueType id) { number(static_cast<uint32_t>(id)); }

  void value(const Json& item) {
    if (item.is_array()) {
      type(type_of(item.front(), ValueType::kI32));
      number<uint64_t>(item.size());
      for (const Json& element : item) value(element);
    } else if (item.is_string()) {
      string(item.get_ref<const std::string&>());
    } else if (item.is_boolean()) {
      number(item.get<bool>());
    } else if (item.is_number_float()) {
      number(item.get<float>());
    } else {
      number(item.get<uint32_t>());
    }
  }
};

}  // namespace

FileLayout lay_out_gguf(const Recipe& recipe) {
  Header header;
  header.number(kVersion);
  header.number<uint64_t>(recipe.tensors.size());
  header.number<uint64_t>(recipe.config.size());
  for (const auto& [key, value] : recipe.config.items()) {
    header.string(key);
    header.type(type_of(value, ValueType::kU32));
    header.value(value);
  }

  FileLayout file{.alignment = kAlignment};
  uint64_t offset = 0;
  for (const RandomTensor& tensor : recipe.tensors) {
    header.string(tensor.name);
    header.number<uint32_t>(tensor.shape.size());
    for (const uint64_t size : std::views::reverse(tensor.shape)) header.number(size);
    header.number(ggml_type_id(tensor.encoding));
    header.number(offset);
    offset += round_up(tensor.bytes(), kAlignment);
    file.tensors.push_back(&tensor);
  }
  file.header = std::move(header.bytes);
  file.header.resize(round_up(file.header.size(), kAlignment));
  return file;
}

}  // namespace spillway::synth
