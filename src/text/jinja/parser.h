#pragma once

#include <memory>
#include <string_view>

#include "text/jinja/syntax.h"

namespace spillway::jinja {

// Errors start "line N: ".
std::unique_ptr<const Program> parse(std::string_view source);

}  // namespace spillway::jinja
