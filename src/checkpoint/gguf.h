#pragma once

#include <filesystem>

#include "base/json.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_files.h"

namespace spillway {

// Opens the GGUF model that `part` belongs to, adds its tensors, and sets `metadata` to that of
// its first part.
WeightFiles read_gguf_model(const std::filesystem::path& part, TensorTable& tensors,
                            Json& metadata);

}  // namespace spillway
