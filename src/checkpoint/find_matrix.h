#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/stored_matrix.h"
#include "checkpoint/tensor_table.h"

// Tells a matrix's encoding from its tensor's type and siblings. Configs are no guide: one
// checkpoint mixes encodings, and names only one.
namespace spillway {

// True too for a matrix in an unsupported encoding, which must not pass for an absent one.
bool has_matrix(const TensorTable& tensors, std::string_view name);

// Nothing if it is absent. Throws if it is malformed or in an unsupported encoding. `rows` and
// `cols` are as Checkpoint::matrix takes them.
std::optional<StoredMatrix> find_matrix(const TensorTable& tensors, std::string_view name,
                                        size_t rows, size_t cols);

}  // namespace spillway
