#pragma once

#include <filesystem>

#include "base/json.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_files.h"

// llama.cpp's converter can write a model's MTP head as a GGUF of its own, "mtp-NAME.gguf". The
// head is the layer after the model's last, under the same names as in a file that has both.
// DeepSeek's also has its own weights for merging the residual's streams.
namespace spillway {

// Gives a GGUF model that has no MTP head the tensors of its companion's, and returns the files
// that hold them. If it has companions and none fits, warns and returns no file.
WeightFiles add_mtp_companion(const std::filesystem::path& model, const Json& metadata,
                              TensorTable& tensors);

// Throws if what was opened as a model is only an MTP head.
void refuse_lone_mtp_head(const std::filesystem::path& model, const Json& metadata,
                          const TensorTable& tensors);

}  // namespace spillway
