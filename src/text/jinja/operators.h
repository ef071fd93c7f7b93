#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/heap.h"

// Python's operators, on 64-bit integers: a result that does not fit is an Error.
namespace spillway::jinja {

using Operator = Value (*)(Heap& heap, const Value& left, const Value& right);

// One of + - * / // % ** ~ == != < <= > >= in, or "not in".
Operator binary_operator(std::string_view symbol);

Value negate(const Value& value);
int64_t truncate(double number);

}  // namespace spillway::jinja
