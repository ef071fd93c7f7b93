#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/error.h"
#include "checkpoint/json_scanner.h"
#include "checkpoint/safetensors.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

// Visits each entry of an index: {"weight_map": {tensor: shard, ...}, ...}.
class IndexScanner final : public JsonScanner {
 public:
  using Visitor = std::function<void(std::string_view tensor, const std::string& shard)>;

  IndexScanner(const fs::path& index, Visitor visit) : index_(index), visit_(std::move(visit)) {}

  void read() {
    refuse_lfs_pointer(File(index_));
    if (!scan(read_file(index_)) || entries_ == 0) fail();
  }

 private:
  void on_string(const std::string& text) override {
    if (outer_key() != "weight_map") return;
    if (depth() != 2) fail();
    ++entries_;
    visit_(inner_key(), text);
  }

  void on_other_scalar() override {
    if (outer_key() == "weight_map") fail();
  }

  [[noreturn]] void fail() const {
    throw Error("{}: not JSON with a \"weight_map\" from tensors to files; download it again",
                index_.string());
  }

  const fs::path& index_;
  Visitor visit_;
  size_t entries_ = 0;
};

std::vector<std::string> indexed_shards(const fs::path& index) {
  std::set<std::string> shards;
  IndexScanner(index, [&](std::string_view /*tensor*/, const std::string& shard) {
    if (shards.insert(shard).second && !is_safe_relative_path(shard)) {
      throw Error("{}: names {:.200?}, which is outside the model's folder; use another model",
                  index.string(), shard);
    }
  }).read();
  return {shards.begin(), shards.end()};
}

// A tensor that several shards hold: the table's entry, and the later copies.
struct Duplicate {
  Tensor* entry = nullptr;
  std::vector<Tensor> others;
};
using Duplicates = std::map<std::string, Duplicate, std::less<>>;

// A release that was patched with one more shard keeps the old tensors in the others.
void keep_indexed_copies(const fs::path& index, const Duplicates& duplicates) {
  IndexScanner(index, [&](std::string_view tensor, const std::string& shard) {
    const auto found = duplicates.find(tensor);
    if (found == duplicates.end()) return;
    for (const Tensor& other : found->second.others) {
      if (other.bytes.file->path() == index.parent_path() / shard) *found->second.entry = other;
    }
  }).read();
}

// colibri's converter writes no index. Each of its passes numbers its own files from 0, as in
// out-00000.safetensors and out-mtp-00000.safetensors.
constexpr std::string_view kMainPass = "out-";

std::string numbered_shard(std::string_view pass, size_t number) {
  return fmt::format("{}{:05}.safetensors", pass, number);
}

// With the gaps in each pass filled.
std::vector<std::string> numbered_shards(std::span<const std::string> present) {
  std::set<std::string> shards;
  std::map<std::string, size_t> last_of_pass;
  for (const std::string& name : present) {
    if (!name.starts_with(kMainPass)) continue;
    shards.insert(name);
    const std::string pass = name.substr(0, name.rfind('-') + 1);
    uint16_t number = 0;
    std::from_chars(name.data() + pass.size(), name.data() + name.size(), number);
    if (name != numbered_shard(pass, number)) continue;
    last_of_pass[pass] = std::max<size_t>(last_of_pass[pass], number);
  }
  for (const auto& [pass, last] : last_of_pass) {
    for (size_t number = 0; number < last; ++number) shards.insert(numbered_shard(pass, number));
  }
  return {shards.begin(), shards.end()};
}

}  // namespace

std::vector<std::string> safetensors_shards(const fs::path& index,
                                            std::span<const std::string> present) {
  const auto has_whole = [](std::span<const std::string> names) {
    return std::ranges::find(names, kSafetensorsName) != names.end();
  };
  if (!index.empty()) {
    // A model that was saved again as one file often keeps the index of its old shards.
    std::vector<std::string> shards = indexed_shards(index);
    if (has_whole(shards) || !has_whole(present)) return shards;
  }
  if (has_whole(present)) return {std::string(kSafetensorsName)};
  std::vector<std::string> numbered = numbered_shards(present);
  const bool is_alone = present.size() == 1 && present[0].find("-of-") == std::string::npos;
  if (numbered.empty() && is_alone) return {present[0]};
  return numbered;
}

std::string next_numbered_shard(std::span<const std::unique_ptr<File>> files) {
  std::set<std::string> names;
  for (const std::unique_ptr<File>& file : files) names.insert(file->path().filename());
  const auto is_numbered = [](const std::string& name) {
    return name.starts_with(kMainPass) && name.ends_with(".safetensors");
  };
  if (!std::ranges::all_of(names, is_numbered)) return {};
  size_t number = 0;
  while (names.contains(numbered_shard(kMainPass, number))) ++number;
  return numbered_shard(kMainPass, number);
}

WeightFiles read_safetensors_model(const fs::path& folder, std::span<const std::string> present,
                                   TensorTable& tensors) {
  const fs::path index = folder / kSafetensorsIndexName;
  std::vector<fs::path> paths;
  for (const std::string& shard : safetensors_shards(fs::exists(index) ? index : "", present)) {
    paths.push_back(folder / shard);
  }
  if (paths.empty()) {
    throw Error("{}: missing, and the shards cannot be read without it; download it",
                index.string());
  }

  WeightFiles files = open_weight_files(paths);
  Duplicates duplicates;
  for (const std::unique_ptr<File>& file : files) {
    read_safetensors_header(*file, [&](std::string_view name, const Tensor& tensor) {
      Tensor* earlier = tensors.add(name, tensor);
      if (earlier == nullptr) return;
      if (earlier->bytes.file == file.get()) {
        fail_header(*file, fmt::format("tensor {:.200?} appears twice", name));
      }
      Duplicate& duplicate = duplicates[std::string(name)];
      duplicate.entry = earlier;
      duplicate.others.push_back(tensor);
    });
  }
  if (!duplicates.empty() && !fs::exists(index)) {
    throw Error(
        "{}: tensor {:.200?} is in several files, and no index says which counts; remove the stale "
        "file",
        folder.string(), duplicates.begin()->first);
  }
  if (!duplicates.empty()) keep_indexed_copies(index, duplicates);
  return files;
}

}  // namespace spillway
