#pragma once

#include <span>

#include "base/json.h"
#include "text/grammar/grammar.h"

namespace spillway::grammar {

struct Bound {
  const Json* value = nullptr;  // a number
  bool is_lower = false;
  bool exclusive = false;
};

// JSON numbers within all of `bounds`. They have at most 20 digits on each side of the point, so
// that a model cannot loop on digits. With any bound they have 17 decimals at most, and no
// exponent.
Term json_number(Grammar& grammar, bool integer, std::span<const Bound> bounds);

}  // namespace spillway::grammar
