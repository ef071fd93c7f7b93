#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace spillway::jinja {

// A byte that is not valid UTF-8 counts as one character, U+FFFD.
struct Character {
  int32_t code;
  size_t bytes;
};

// `text` is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

size_t count_characters(std::string_view text);
std::string to_utf8(int32_t code);

// As Python's str methods of the same names.
bool is_space(int32_t code);
bool is_printable(int32_t code);
bool is_alpha(int32_t code);
bool is_decimal(int32_t code);
bool is_lower(int32_t code);
bool is_upper(int32_t code);

// One character to one, whatever its neighbours.
int32_t to_lower(int32_t code);
int32_t to_upper(int32_t code);

// The bytes of white space at either end.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

}  // namespace spillway::jinja
