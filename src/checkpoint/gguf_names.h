#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the names of GGUF files tell, in a folder or on the hub. The conventions are llama.cpp's.
namespace spillway {

// Every part of the model that `part` belongs to, in order. Those of a split model end like
// "-00002-of-00005.gguf".
std::vector<std::filesystem::path> gguf_parts(const std::filesystem::path& part);

// The first part of each language model that has a part among `names`, sorted.
std::vector<std::string> gguf_models(std::span<const std::string> names);

// A companion is a file that drafts tokens for a model. Its name has mtp-, dflash-, dspark- or
// eagle3- in it.
bool is_companion_name(std::string_view name);

// Where a model's companions lie: beside it, or above a folder that is named for its quantisation.
std::vector<std::filesystem::path> companion_folders(const std::filesystem::path& model);

// The first part of each mtp- companion among `names` that may be `model`'s. The nearest folder
// comes first, and in it the nearest quantisation.
std::vector<std::string> mtp_companions(const std::filesystem::path& model,
                                        std::span<const std::string> names);

}  // namespace spillway
