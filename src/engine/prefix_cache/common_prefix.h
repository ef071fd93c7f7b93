#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/token.h"

namespace spillway {

inline size_t common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace spillway
