#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_files.h"

namespace spillway {

inline constexpr std::string_view kConfigName = "config.json";
inline constexpr std::string_view kSafetensorsName = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndexName = "model.safetensors.index.json";

using TensorVisitor = std::function<void(std::string_view name, const Tensor& tensor)>;

// Visits each tensor in one file's header, having checked its range.
void read_safetensors_header(const File& file, const TensorVisitor& visit);

// The names of the files that hold a model's weights. `index` is empty if there is none, and
// `present` names the safetensors files that there are. Those that should be there are named too.
// Returns none if they make no model.
std::vector<std::string> safetensors_shards(const std::filesystem::path& index,
                                            std::span<const std::string> present);

// colibri's containers have no index, so nothing says where their shards end. For one of those,
// the name that would follow the last; else empty.
std::string next_numbered_shard(std::span<const std::unique_ptr<File>> files);

// Opens the model in `folder`, where the safetensors files `present` lie, and adds its tensors.
WeightFiles read_safetensors_model(const std::filesystem::path& folder,
                                   std::span<const std::string> present, TensorTable& tensors);

}  // namespace spillway
