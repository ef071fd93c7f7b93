#pragma once

#include <cstdint>

#include "checkpoint/tensor_table.h"

namespace spillway {

// The type that a GGUF file means by `id`, or null if ggml defines none.
const TensorType* find_ggml_type(uint32_t id);

// The reverse, for an encoding that ggml has.
uint32_t ggml_type_id(Encoding encoding);

// Whether the type came from a GGUF file, and can be computed with.
bool is_ggml_encoding(const TensorType& type);

}  // namespace spillway
