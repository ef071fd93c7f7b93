#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/stored_matrix.h"
#include "checkpoint/tensor_table.h"

// Tells a matrix's encoding from its tensor's type and siblings. Configs are no guide: one
// checkpoint mixes encodings, and names only one.
namespace spillway {

// What to advise a user whose file has an encoding that is not supported.
inline constexpr std::string_view kUseSupportedEncoding =
    "use a GGUF that llama.cpp made, such as Q4_K_M, or safetensors in BF16, FP8, NVFP4, MXFP4, "
    "MXFP8 or compressed-tensors' symmetric W4A16";

// True too for a matrix in an unsupported encoding, which must not pass for an absent one.
bool has_matrix(const TensorTable& tensors, std::string_view name);

// Nothing if it is absent. Throws if it is malformed or in an unsupported encoding. `rows` and
// `cols` are as Checkpoint::matrix takes them.
std::optional<StoredMatrix> find_matrix(const TensorTable& tensors, std::string_view name,
                                        size_t rows, size_t cols);

}  // namespace spillway
