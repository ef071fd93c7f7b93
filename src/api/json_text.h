#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/json.h"

// JSON to and from the wire, in time and memory that are linear in its length.
namespace spillway::api {

inline constexpr size_t kMaxDepth = 64;
inline constexpr size_t kMaxValues = 300'000;
inline constexpr size_t kMaxKeys = 1024;  // of one object

// Skips a BOM, and reads a lone surrogate escape as U+FFFD. Throws BadRequest.
Json parse_body(std::string_view text, std::string_view subject = "the body");

// The values that are complete in a text that may be cut short. Null if there are none.
Json parse_prefix(std::string_view text);

// Of a text that may not be JSON, as far as it is. Throws BadRequest, which names it as `subject`,
// if it is past a limit.
size_t count_values(std::string_view text, std::string_view subject);

// The most memory that reading a text of this size takes.
size_t parsing_bytes(size_t text_size);

// Writes invalid UTF-8 as U+FFFD.
std::string dump(const Json& value);

// `object`, which is not empty, with one more member whose value is already text.
std::string dump_with(const Json& object, std::string_view key, std::string_view value);

}  // namespace spillway::api
