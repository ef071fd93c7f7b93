#pragma once

#include "base/json.h"
#include "text/jinja/heap.h"

namespace spillway::jinja {

// Copies the arguments of Template::render into the heap, and gives each value its origin. Of two
// entries with one name, the later counts.
Dict load_variables(Heap& heap, const Json& variables, const Json& trusted_variables);

}  // namespace spillway::jinja
