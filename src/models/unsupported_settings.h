#pragma once

#include "models/config.h"

namespace spillway {

// Throws for a setting that changes the maths of any family, and that no layer implements. Layers
// and families refuse the settings that concern only them.
void refuse_unsupported_settings(const Config& config);

}  // namespace spillway
