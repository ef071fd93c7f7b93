#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"

namespace spillway::batch {

// One line of the output.
struct Result {
  std::string line;
  bool is_error = false;

  // `head` is the item's.
  static Result of(Json head, const Json& members);
  static Result error(Json head, std::string_view code, std::string_view message);
};

using Deliver = std::function<void(Result)>;

}  // namespace spillway::batch
