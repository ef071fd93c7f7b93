#pragma once

#include "bench/synth/recipe.h"

namespace spillway::synth {

// What `spillway pack` would make of `source`, which `written` is. Only its headers are read.
Recipe packed(const Recipe& source, const Checkpoint& written);

}  // namespace spillway::synth
