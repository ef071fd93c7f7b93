#include "checkpoint/model_key.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "base/byte_size.h"
#include "base/environment.h"
#include "base/saved_json.h"
#include "checkpoint/tensor_table.h"

namespace spillway {
namespace {

constexpr size_t kSamplesPerFile = 16;
constexpr size_t kSampleBytes = 512;
constexpr uint64_t kSmallTensorBytes = 32 * kKiB;  // such as a norm's weights

constexpr int kDigestsVersion = 1;
constexpr size_t kKeptDigests = 64;
constexpr uint64_t kSlowToHash = 8 * kGiB;

uint64_t hash(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

std::string read_range(const File& file, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  file.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

uint64_t hash_file_samples(const Checkpoint& checkpoint, bool dated) {
  std::string text = checkpoint.config().dump(-1, ' ', false, Json::error_handler_t::replace);
  for (const auto& file : checkpoint.main_files()) {
    text += fmt::format("{} ", file->size());
    if (dated) {
      const auto date = std::filesystem::last_write_time(file->path());
      text += fmt::format("{} ", date.time_since_epoch().count());
    }
    const uint64_t size = std::min<uint64_t>(kSampleBytes, file->size());
    for (size_t i = 1; i <= kSamplesPerFile; ++i) {
      text += read_range(*file, (file->size() - size) / kSamplesPerFile * i, size);
    }
  }
  return hash(text);
}

std::span<const std::unique_ptr<File>> companion_files(const Checkpoint& checkpoint) {
  return checkpoint.files().subspan(checkpoint.main_files().size());
}

bool is_companion(const Checkpoint& checkpoint, const File* file) {
  return std::ranges::any_of(companion_files(checkpoint),
                             [&](const auto& each) { return each.get() == file; });
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Samples of a file nearly all fall in experts, which many fine-tunes leave alone. Tensors are of
// one kind if their names differ only in numbers, of which the first is the layer's.
std::string sample_each_kind(const Checkpoint& checkpoint, bool in_each_layer) {
  std::map<std::string, ByteRange> last_of_kind;
  std::string kind;
  for (const auto& [name, tensor] : checkpoint.tensors().entries()) {
    if (is_companion(checkpoint, tensor.bytes.file)) continue;
    kind = name;
    auto rest = kind.begin();
    if (in_each_layer) rest = std::find(std::ranges::find_if(kind, is_digit), kind.end(), '.');
    kind.erase(std::remove_if(rest, kind.end(), is_digit), kind.end());
    last_of_kind[kind] = tensor.bytes;
  }
  const uint64_t read_whole = in_each_layer ? kSmallTensorBytes : kSampleBytes;
  std::string samples;
  for (const auto& [name, bytes] : last_of_kind) {
    const uint64_t size = bytes.size <= read_whole ? bytes.size : kSampleBytes;
    const std::string sample =
        read_range(*bytes.file, bytes.offset + (bytes.size - size) / 2, size);
    // Whole tensors would add up to megabytes that no budget counts.
    samples += size > kSampleBytes ? std::to_string(hash(sample)) : sample;
  }
  return samples;
}

void for_each_file(const Checkpoint& checkpoint, FunctionRef<void(const File&)> visit) {
  for (const auto& file : checkpoint.main_files()) visit(*file);
  for (const std::filesystem::path& path : checkpoint.text_files()) visit(File(path));
}

// No program can put a file's change time back. The device is left out, since its number may
// differ after a reboot.
std::string stamp_of(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) file.fail_read(0, errno);
  return fmt::format("{} {} {}.{} {}.{} ", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

uint64_t hash_contents(const Checkpoint& checkpoint) {
  uint64_t total = 0;
  for (const auto& file : checkpoint.main_files()) total += file->size();
  if (total >= kSlowToHash) {
    spdlog::info("reading the model's {} once, to tell it from others", format_bytes(total));
  }
  uint64_t digest = 0;
  std::vector<std::byte> buffer(kMiB);
  for_each_file(checkpoint, [&](const File& file) {
    for (uint64_t done = 0; done < file.size(); done += buffer.size()) {
      const auto piece = std::span(buffer).first(std::min(buffer.size(), file.size() - done));
      file.read(done, piece);
      digest = XXH3_64bits_withSeed(piece.data(), piece.size(), digest);
    }
  });
  checkpoint.check_unchanged();
  return digest;
}

// The samples tell apart read-only images, whose inodes and dates may all be alike.
uint64_t main_files_key(const Checkpoint& checkpoint) {
  std::string stamps;
  for_each_file(checkpoint, [&](const File& file) { stamps += stamp_of(file); });
  return hash(stamps, model_key(checkpoint));
}

}  // namespace

uint64_t files_key(const Checkpoint& checkpoint) {
  uint64_t key = main_files_key(checkpoint);
  for (const auto& file : companion_files(checkpoint)) key = hash(stamp_of(*file), key);
  return key;
}

uint64_t contents_key(const Checkpoint& checkpoint) {
  const SavedJson file(saved_data_folder() / "digests.json", kDigestsVersion);
  const std::string files = fmt::format("{:016x}", main_files_key(checkpoint));
  if (const Json known = file.read()[files]; known.is_number_unsigned()) return known;

  const uint64_t digest = hash_contents(checkpoint);
  Json digests = file.read();
  if (digests.size() >= kKeptDigests) digests.erase(digests.begin());
  digests[files] = digest;
  file.write(digests);
  return digest;
}

uint64_t model_key(const Checkpoint& checkpoint) {
  return hash(sample_each_kind(checkpoint, true), hash_file_samples(checkpoint, false));
}

uint64_t coarse_key(const Checkpoint& checkpoint) {
  return hash(sample_each_kind(checkpoint, false), hash_file_samples(checkpoint, false));
}

uint64_t dated_key(const Checkpoint& checkpoint) { return hash_file_samples(checkpoint, true); }

uint64_t contents_key_v1(const Checkpoint& checkpoint) {
  return hash_file_samples(checkpoint, false);
}

}  // namespace spillway
