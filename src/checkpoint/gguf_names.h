#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

// What the names of GGUF files tell, in a folder or on the hub.
namespace spillway {

// Every part of the model that `part` belongs to, in order. Those of a split model end like
// "-00002-of-00005.gguf".
std::vector<std::filesystem::path> gguf_parts(const std::filesystem::path& part);

// The first part of each language model that has a part among `names`, sorted.
std::vector<std::string> gguf_models(std::span<const std::string> names);

}  // namespace spillway
