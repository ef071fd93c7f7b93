#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/function_ref.h"
#include "text/grammar/characters.h"
#include "text/grammar/grammar.h"

namespace spillway::grammar {

// How many characters, or items.
struct Count {
  uint32_t min = 0;
  uint32_t max = kUnbounded;
};

// The texts of that length in which an ECMAScript regular expression finds a match. `spell` gives
// the term for one character. Throws SchemaError for what is not regular, such as lookahead, and
// for a length that cannot be put down to a single repetition.
Term compile_pattern(Grammar& grammar, std::string_view pattern, Count length,
                     FunctionRef<Term(const Characters&)> spell);

// The pattern for a value of "format", if it is one that we know.
std::optional<std::string_view> format_pattern(std::string_view format);

}  // namespace spillway::grammar
