#include "checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file_watch.h"
#include "checkpoint/find_matrix.h"
#include "checkpoint/gguf.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/mtp_companion.h"
#include "checkpoint/safetensors.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr auto kTextFiles = std::to_array<std::string_view>(
    {kConfigName, kSafetensorsIndexName, "generation_config.json", "tokenizer.json",
     "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
     "chat_template.json", "additional_chat_templates/tool_use.jinja"});

// Without hidden files.
std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) {
    throw Error("{}: cannot list it ({}); check its permissions", folder.string(), error.message());
  }
  return names;
}

std::vector<std::string> ending_with(std::vector<std::string> names, std::string_view suffix) {
  std::erase_if(names, [&](const std::string& name) { return !name.ends_with(suffix); });
  return names;
}

[[noreturn]] void fail_no_model(const fs::path& folder, std::span<const std::string> names) {
  const auto is_pytorch = [](const std::string& name) {
    return name.ends_with(".bin") || name.ends_with(".pt") || name.ends_with(".pth");
  };
  if (std::ranges::any_of(names, is_pytorch)) {
    throw Error(
        "{}: its weights are in PyTorch's format, which is not supported; use a "
        "safetensors or GGUF release of the model",
        folder.string());
  }
  const auto is_partial = [](const std::string& name) {
    return name.ends_with(".safetensors.partial");
  };
  if (std::ranges::any_of(names, is_partial)) {
    throw Error("{}: is unfinished; repeat the `spillway pack` that began it", folder.string());
  }
  const auto is_companion = [](const std::string& name) {
    return name.ends_with(".gguf") && is_companion_name(name);
  };
  if (const auto found = std::ranges::find_if(names, is_companion); found != names.end()) {
    throw Error("{}: {} only drafts tokens for a model; download that model into the same folder",
                folder.string(), *found);
  }
  throw Error("{}: holds no .safetensors or .gguf model; name the folder or file that does",
              folder.string());
}

[[noreturn]] void fail_missing(const Checkpoint& model, std::string_view tensor) {
  const std::string next = next_numbered_shard(model.files());
  if (!next.empty()) {
    throw Error("{}: tensor '{}' is missing; if the model has {} and later shards, download them",
                model.path().string(), tensor, next);
  }
  throw Error(
      "{}: tensor '{}' is missing; check that the files are one whole model, or use another "
      "release of it",
      model.path().string(), tensor);
}

}  // namespace

struct Checkpoint::Contents {
  Container container = Container::kSafetensors;
  fs::path path;
  fs::path config_path;
  Json config;
  WeightFiles files;
  size_t companion_files = 0;  // the last of `files`
  TensorTable tensors;
  std::unique_ptr<FileWatch> watch;

  void open_gguf(const fs::path& part) {
    container = Container::kGguf;
    files = read_gguf_model(part, tensors, config);
    path = config_path = files.front()->path();
    refuse_lone_mtp_head(path, config, tensors);
    WeightFiles companion = add_mtp_companion(path, config, tensors);
    companion_files = companion.size();
    std::ranges::move(companion, std::back_inserter(files));
  }

  void open_safetensors(const fs::path& folder, std::span<const std::string> present) {
    path = folder;
    config_path = folder / kConfigName;
    if (!fs::exists(config_path)) {
      throw Error("{}: missing; download it from where the weights came", config_path.string());
    }
    refuse_lfs_pointer(File(config_path));
    config = read_json(config_path);
    if (!config.is_object()) {
      throw Error("{}: not a JSON object; download it again", config_path.string());
    }
    files = read_safetensors_model(folder, present, tensors);
  }

  void open_folder(const fs::path& folder) {
    const std::vector<std::string> names = list_folder(folder);
    const std::vector<std::string> safetensors = ending_with(names, ".safetensors");
    const std::vector<std::string> ggufs = gguf_models(names);
    const bool has_index = fs::exists(folder / kSafetensorsIndexName);
    if (!safetensors.empty() || (has_index && ggufs.empty())) {
      open_safetensors(folder, safetensors);
    } else if (ggufs.size() == 1) {
      open_gguf(folder / ggufs.front());
    } else if (ggufs.empty()) {
      fail_no_model(folder, names);
    } else {
      throw Error("{}: holds several GGUF models; name one of {}", folder.string(),
                  fmt::join(ggufs, ", "));
    }
  }
};

Checkpoint::Checkpoint(const fs::path& path) : contents_(std::make_unique<Contents>()) {
  try {
    if (!fs::exists(path)) throw Error("{}: no such file or folder; check the path", path.string());
    if (fs::is_directory(path)) {
      contents_->open_folder(path);
    } else {
      contents_->open_gguf(path);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error("{}: {}; check the path and its permissions", error.path1().string(),
                error.code().message());
  }
  contents_->watch = std::make_unique<FileWatch>(contents_->files);
}

Checkpoint::~Checkpoint() = default;

Container Checkpoint::container() const { return contents_->container; }
const fs::path& Checkpoint::path() const { return contents_->path; }
std::span<const std::unique_ptr<File>> Checkpoint::files() const { return contents_->files; }
std::span<const std::unique_ptr<File>> Checkpoint::main_files() const {
  return files().first(files().size() - contents_->companion_files);
}
const Json& Checkpoint::config() const { return contents_->config; }
const fs::path& Checkpoint::config_path() const { return contents_->config_path; }

std::vector<fs::path> Checkpoint::text_files() const {
  std::vector<fs::path> found;
  for (const std::string_view name : kTextFiles) {
    std::error_code absent;
    if (fs::is_regular_file(path() / name, absent)) found.push_back(path() / name);
  }
  return found;
}

void Checkpoint::check_unchanged() const {
  if (const File* changed = contents_->watch->find_changed()) {
    throw ModelChanged("{}: changed while the model was in use; start Spillway again",
                       changed->path().string());
  }
}

bool Checkpoint::contains(std::string_view name) const {
  return has_matrix(contents_->tensors, name);
}

StoredMatrix Checkpoint::matrix(std::string_view name, size_t rows, size_t cols) const {
  const std::optional<StoredMatrix> found = find_matrix(contents_->tensors, name, rows, cols);
  if (!found) fail_missing(*this, name);
  return *found;
}

StoredIntegers Checkpoint::integers(std::string_view name) const {
  const Tensor* tensor = contents_->tensors.find(name);
  if (tensor == nullptr) fail_missing(*this, name);
  if (tensor->type->name != "I32" && tensor->type->name != "I64") {
    throw Error(
        "{}: tensor '{}' holds {} where I32 or I64 is needed; use another release of the model",
        tensor->bytes.file->path().string(), name, tensor->type->name);
  }
  return {tensor->shape.stack * tensor->shape.rows, tensor->shape.cols, tensor->bytes};
}

const TensorTable& Checkpoint::tensors() const { return contents_->tensors; }

}  // namespace spillway
