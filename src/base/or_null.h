#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "base/json.h"

namespace spillway {

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace spillway
