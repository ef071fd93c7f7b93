#include "checkpoint/mtp_companion.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"
#include "base/folder.h"
#include "checkpoint/gguf.h"
#include "checkpoint/gguf_names.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

// What a companion repeats so that llama.cpp can load it alone. The model's own are used instead.
constexpr auto kRepeated =
    std::to_array<std::string_view>({"token_embd.", "output_norm.", "output.", "rope_freqs."});

// What merges a head's residual streams has the name of the model's own, so it is moved to the
// head's layer, where safetensors have it.
constexpr std::string_view kStreamMerger = "output_hc_";
constexpr std::string_view kStreamMergerInLayer = "hc_head_";

// One GGUF model's header.
struct Header {
  const Json& metadata;
  const TensorTable& tensors;

  std::string architecture() const {
    const auto found = metadata.find("general.architecture");
    return found != metadata.end() && found->is_string() ? found->get<std::string>() : "";
  }

  uint64_t count(std::string_view key) const {
    const auto found = metadata.find(fmt::format("{}.{}", architecture(), key));
    return found != metadata.end() && found->is_number_integer() ? found->get<uint64_t>() : 0;
  }

  // How the names of the head's tensors start, whether or not they are there. Some files declare a
  // head that their count of blocks leaves out.
  std::string head_prefix() const {
    const uint64_t blocks = count("block_count");
    const std::string last = fmt::format("blk.{}.", minus(blocks, count("nextn_predict_layers")));
    return has_any(last) && !is_head(last) ? fmt::format("blk.{}.", blocks) : last;
  }

  bool has_head() const { return is_head(head_prefix()); }
  bool is_head(const std::string& prefix) const {
    return tensors.find(prefix + "nextn.eh_proj.weight") != nullptr;
  }

  bool has_any(std::string_view prefix) const {
    return std::ranges::any_of(tensors.entries(), [&](const TensorTable::Entry& entry) {
      return entry.name.starts_with(prefix);
    });
  }
};

// Releases of one family can agree in every size. Their final norms tell them apart, and no
// quantisation changes those.
bool final_norms_differ(const Header& model, const Header& companion) {
  const Tensor* ours = model.tensors.find("output_norm.weight");
  const Tensor* theirs = companion.tensors.find("output_norm.weight");
  if (ours == nullptr || theirs == nullptr || ours->type != theirs->type) return false;
  if (ours->shape != theirs->shape) return true;
  const auto start_of = [](const ByteRange& range) {
    std::vector<std::byte> bytes(std::min<uint64_t>(range.size, 64 * kKiB));
    range.file->read(range.offset, bytes);
    return bytes;
  };
  return start_of(ours->bytes) != start_of(theirs->bytes);
}

std::optional<std::string> find_misfit(const Header& model, const Header& companion) {
  const std::string architecture = model.architecture();
  for (const std::string& key :
       {std::string("general.architecture"), architecture + ".embedding_length",
        std::string("tokenizer.ggml.tokens")}) {
    const auto ours = model.metadata.find(key);
    const auto theirs = companion.metadata.find(key);
    if (ours != model.metadata.end() && theirs != companion.metadata.end() && *ours != *theirs) {
      return fmt::format("its {:.200?} is not the model's", key);
    }
  }
  if (!companion.has_head()) return "it holds no MTP head";
  if (companion.head_prefix() != model.head_prefix()) {
    return "it is for a model with another number of layers";
  }
  if (final_norms_differ(model, companion)) return "it was converted from another model's weights";
  for (const TensorTable::Entry& entry : companion.tensors.entries()) {
    const auto starts_name = [&](std::string_view start) { return entry.name.starts_with(start); };
    if (!starts_name("blk.") && !starts_name(kStreamMerger) &&
        std::ranges::none_of(kRepeated, starts_name)) {
      return fmt::format("a head with tensor {:.200?} is not supported", entry.name);
    }
  }
  return std::nullopt;
}

std::vector<std::string> find_companions(const fs::path& model) {
  // Links are not followed: in the hub's cache they lead to blobs, which are named by hashes.
  const fs::path full = fs::absolute(model).lexically_normal();
  std::vector<std::string> names;
  for (const fs::path& folder : companion_folders(full)) {
    for (const fs::path& entry : entries_of(folder)) names.push_back(entry);
  }
  return mtp_companions(full, names);
}

// Throws, having added nothing, unless the companion fits.
WeightFiles add_head(const fs::path& path, const Json& model_metadata, TensorTable& tensors) {
  TensorTable offered;
  Json metadata;
  WeightFiles files = read_gguf_model(path, offered, metadata);
  const Header companion{metadata, offered};
  if (const auto misfit = find_misfit({model_metadata, tensors}, companion)) {
    throw Error("{}: {}; replace or remove it", path.string(), *misfit);
  }
  const std::string prefix = companion.head_prefix();
  for (const auto& [name, tensor] : offered.entries()) {
    if (name.starts_with(prefix)) {
      tensors.add(name, tensor);
    } else if (name.starts_with(kStreamMerger)) {
      const std::string_view part = name.substr(kStreamMerger.size());
      tensors.add(fmt::format("{}{}{}", prefix, kStreamMergerInLayer, part), tensor);
    }
  }
  return files;
}

}  // namespace

WeightFiles add_mtp_companion(const fs::path& model, const Json& metadata, TensorTable& tensors) {
  const Header header{metadata, tensors};
  if (header.has_any(header.head_prefix())) return {};
  // A head only makes answers faster, so a bad one never stops a model from running.
  std::string first_failure;
  for (const std::string& path : find_companions(model)) {
    try {
      return add_head(path, metadata, tensors);
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  if (!first_failure.empty()) spdlog::warn("the draft head is not used: {}", first_failure);
  return {};
}

void refuse_lone_mtp_head(const fs::path& model, const Json& metadata, const TensorTable& tensors) {
  const Header header{metadata, tensors};
  if (header.has_head() && !header.has_any("blk.0.")) {
    throw Error(
        "{}: holds only an MTP head; name the model's own file, and keep this one beside it with a "
        "name that starts with mtp-",
        model.string());
  }
}

}  // namespace spillway
