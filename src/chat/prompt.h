#pragma once

#include <cstddef>
#include <vector>

#include "base/token.h"
#include "chat/dialect.h"

namespace spillway {

struct Prompt {
  std::vector<Token> tokens;
  // Those before the generation prompt. Templates rewrite what follows once the reply is history.
  size_t stable = 0;
  Dialect dialect;  // of the reply
};

}  // namespace spillway
