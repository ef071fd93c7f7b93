#pragma once

#include <cstddef>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace spillway {

// Keeps the order of keys, which chat templates print. Looking up a key takes linear time, so
// objects with many thousands of keys belong in nlohmann::json. Include <nlohmann/json.hpp> to
// use either.
using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 128;

// `origin` names the text's source in errors. Defined for Json and nlohmann::json.
template <typename Document = Json>
Document parse_json(std::string_view text, std::string_view origin);

Json read_json(const std::filesystem::path& path);

struct JsonSize {
  static constexpr size_t kBytesPerValue = 112;  // a member of an object, and its string's block

  size_t values = 0;
  size_t text_bytes = 0;  // of keys and strings

  size_t held_bytes() const { return values * kBytesPerValue + text_bytes; }
};

JsonSize json_size(const Json& value);

}  // namespace spillway
