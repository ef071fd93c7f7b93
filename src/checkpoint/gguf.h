#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "base/json.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_files.h"

namespace spillway {

// Opens the GGUF model that `part` belongs to, adds its tensors, and sets `metadata` to that of
// its first part.
WeightFiles read_gguf_model(const std::filesystem::path& part, TensorTable& tensors,
                            Json& metadata);

// Told, before each read, how much of the file's start must be there.
using BeforeRead = std::function<void(uint64_t end)>;

// Reads one part's header and keeps nothing. Only so can its length be learnt.
void walk_gguf_header(const File& file, const BeforeRead& before_read);

}  // namespace spillway
