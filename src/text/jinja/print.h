#pragma once

#include "text/jinja/heap.h"

// Values as text. Strings keep their origins, escapes included; digits, quotes and brackets take
// the origin of the value that they print.
namespace spillway::jinja {

// Python's str() and repr().
Text to_text(Heap& heap, const Value& value);
Text to_repr(Heap& heap, const Value& value);

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  Value indent{None{}};
  Value separators{None{}};
  bool sort_keys = false;
};

Text to_json(Heap& heap, const Value& value, const JsonStyle& style);

}  // namespace spillway::jinja
