#pragma once

#include "base/error.h"

namespace spillway::grammar {

// A schema cannot be enforced. The message names the keyword at fault, if there is one.
class SchemaError : public Error {
 public:
  using Error::Error;
};

}  // namespace spillway::grammar
