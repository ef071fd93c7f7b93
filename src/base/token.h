#pragma once

#include <cstdint>

namespace spillway {

using Token = int32_t;

}  // namespace spillway
