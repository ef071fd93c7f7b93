#pragma once

#include "cuda_standin/control.h"

namespace spillway::standin {

// The defaults, as changed by CUDA_STANDIN.
Settings settings_from_environment();

}  // namespace spillway::standin
