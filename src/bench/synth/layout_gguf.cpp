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
constexpr uint32_t kGgmlI32 = 26;

enum class ValueType : uint8_t { kU16 = 2, kI16, kU32, kI32, kF32, kBool, kString, kArray };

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

  void entry(std::string_view key, ValueType id, auto content) {
    string(key);
    type(id);
    number(content);
  }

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

// The first part has the model's metadata. If there are several, each also says which it is.
Header begin_part(const Recipe& recipe, size_t part) {
  const size_t parts = recipe.shards.size();
  Header header;
  header.number(kVersion);
  header.number<uint64_t>(recipe.shards[part].tensors.size());
  header.number<uint64_t>((part == 0 ? recipe.config.size() : 0) + (parts > 1 ? 3 : 0));
  if (part == 0) {
    for (const auto& [key, value] : recipe.config.items()) {
      header.string(key);
      header.type(type_of(value, ValueType::kU32));
      header.value(value);
    }
  }
  if (parts > 1) {
    header.entry("split.no", ValueType::kU16, static_cast<uint16_t>(part));
    header.entry("split.tensors.count", ValueType::kI32,
                 static_cast<int32_t>(recipe.tensor_count()));
    header.entry("split.count", ValueType::kU16, static_cast<uint16_t>(parts));
  }
  return header;
}

FileLayout lay_out_part(const Recipe& recipe, size_t part) {
  Header header = begin_part(recipe, part);
  FileLayout file{.alignment = kAlignment};
  if (recipe.is_folder()) {
    file.name = fmt::format("model-{:05}-of-{:05}.gguf", part + 1, recipe.shards.size());
  }
  uint64_t offset = 0;
  for (const RandomTensor& tensor : recipe.shards[part].tensors) {
    header.string(tensor.name);
    header.number<uint32_t>(tensor.shape.size());
    for (const uint64_t size : std::views::reverse(tensor.shape)) header.number(size);
    header.number(tensor.ids ? kGgmlI32 : ggml_type_id(tensor.encoding));
    header.number(offset);
    offset += round_up(tensor.bytes(), kAlignment);
    file.tensors.push_back(&tensor);
  }
  file.header = std::move(header.bytes);
  file.header.resize(round_up(file.header.size(), kAlignment));
  return file;
}

}  // namespace

std::vector<FileLayout> lay_out_gguf(const Recipe& recipe) {
  std::vector<FileLayout> files(recipe.shards.size());
  for (size_t part = 0; part < files.size(); ++part) files[part] = lay_out_part(recipe, part);
  return files;
}

}  // namespace spillway::synth
