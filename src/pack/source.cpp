#include "pack/source.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/function_ref.h"
#include "checkpoint/model_key.h"

namespace spillway::pack {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemplateFolder = "additional_chat_templates";
constexpr auto kTextFileStarts =
    std::to_array<std::string_view>({"config.json", "generation_config.json", "tokenizer",
                                     "special_tokens_map.json", "added_tokens.json", "vocab.json",
                                     "merges.txt", "chat_template.", "LICENSE", kTemplateFolder});

// Not the revision, which changes with every edit of a model's card.
std::string hub_identity(const Checkpoint& checkpoint,
                         FunctionRef<std::string(const File&)> hash_of) {
  std::string hashes;
  for (const auto& file : checkpoint.files()) hashes += hash_of(*file);
  return fmt::format("hub weights {:016x}", XXH3_64bits(hashes.data(), hashes.size()));
}

std::string cached_hash(const File& file) {
  return fs::is_symlink(file.path()) ? fs::read_symlink(file.path()).filename() : file.path();
}

}  // namespace

Source::Source(std::string_view model, const HubSettings& settings,
               const DownloadProgress& progress) {
  const std::optional<fs::path> path = find_model(model, settings);
  if (!path) {
    remote_ = open_remote(model, settings, progress);
    identity_ =
        hub_identity(checkpoint(), [&](const File& file) { return remote_->hash_of(file); });
    return;
  }
  local_ = std::make_unique<Checkpoint>(*path);
  // What was begun from the hub can go on from the cache.
  identity_ = *path == model
                  ? fmt::format("files {:016x}", files_key(*local_))
                  : hub_identity(*local_, [](const File& file) { return cached_hash(file); });
}

TextFiles Source::text_files() const {
  const fs::path& root = checkpoint().path();
  TextFiles files;
  for (const fs::path& folder : {root, root / kTemplateFolder}) {
    if (!fs::is_directory(folder)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().lexically_relative(root);
      const auto starts_name = [&](std::string_view start) { return name.starts_with(start); };
      if (!entry.is_directory() && std::ranges::any_of(kTextFileStarts, starts_name)) {
        files[name] = read_file(entry.path());
      }
    }
  }
  return files;
}

void Source::read(const File& file, uint64_t offset, std::span<std::byte> out) const {
  if (remote_) {
    remote_->read(file, offset, out);
    return;
  }
  file.read(offset, out);
  posix_fadvise(file.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(out.size()),
                POSIX_FADV_DONTNEED);
}

Error Source::restated(const Error& error) const {
  return remote_ ? remote_->with_hub_names(error) : error;
}

}  // namespace spillway::pack
