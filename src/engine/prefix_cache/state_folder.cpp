#include "engine/prefix_cache/state_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "base/byte_size.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/folder.h"
#include "device/cpu/instruction_set.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kDefaultCap = 16 * kGiB;
// The disk is never filled further than this, or than a twentieth of a small one.
constexpr uint64_t kDiskReserve = 2 * kGiB;

// Empty if another process has it.
Descriptor try_to_lock(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Descriptor();
}

bool holds_state(const fs::path& file) { return file.extension() != ".json"; }

uint64_t state_bytes_in(const fs::path& folder) {
  uint64_t bytes = 0;
  for (const fs::path& file : entries_of(folder)) {
    std::error_code gone;
    const uint64_t size = fs::file_size(file, gone);
    if (!gone && holds_state(file)) bytes += size;
  }
  return bytes;
}

}  // namespace

uint64_t state_key(uint64_t files_key, const Setup& setup) {
  std::string text = setup.options.reference ? "reference " : "fast ";
  if (setup.options.dense != Quantization::kNone) {
    text += setup.options.dense == Quantization::kInt8 ? "int8 " : "int4 ";
  }
  if (setup.options.kv == KvType::kInt8) text += "kv int8 ";
  // Each device has its own layout of state, and its own rounding.
  text += cpu::instruction_set().family;
  if (setup.hardware.gpu_info) text += fmt::format(" gpu from {}", setup.cpu_layers);
  for (const Stage& stage : setup.model->stages()) {
    text += fmt::format(" {} {}", stage.state.page_bytes(), stage.state.recurrent_bytes());
  }
  return XXH3_64bits_withSeed(text.data(), text.size(), files_key);
}

fs::path StateFolder::default_root() { return saved_data_folder() / "state"; }

fs::path StateFolder::path_in(const fs::path& root, uint64_t key) {
  return root / fmt::format("{:016x}", key);
}

StateFolder::StateFolder(const fs::path& root, uint64_t key, std::optional<uint64_t> cap)
    : path_(path_in(root, key)), key_(key), cap_(cap.value_or(kDefaultCap)) {
  try {
    fs::create_directories(path_);
    fs::permissions(root, fs::perms::owner_all);
    fs::permissions(path_, fs::perms::owner_all);
    fs::last_write_time(path_, fs::file_time_type::clock::now());
  } catch (const fs::filesystem_error& error) {
    throw Error("{}: cannot make the folder ({})", path_.string(), error.code().message());
  }
  lock_ = try_to_lock(path_);
  others_bytes_ = count_others();
}

bool StateFolder::make_room(uint64_t bytes, uint64_t more) {
  const auto fits = [&] {
    std::error_code unknown;
    const fs::space_info disk = fs::space(path_, unknown);
    const uint64_t reserve = std::min<uint64_t>(kDiskReserve, disk.capacity / 20);
    const bool disk_has_room = more == 0 || unknown || more + reserve <= disk.available;
    return disk_has_room && others_bytes_ + bytes + more <= cap_;
  };
  while (!fits()) {
    if (more > cap_ || !remove_oldest_other()) return fits();
  }
  return true;
}

bool StateFolder::remove_oldest_other() {
  std::vector<std::pair<fs::file_time_type, fs::path>> others;
  std::error_code ignored;
  for (const fs::path& folder : entries_of(path_.parent_path())) {
    if (folder != path_) others.emplace_back(fs::last_write_time(folder, ignored), folder);
  }
  std::ranges::sort(others);
  bool removed = false;
  for (auto other = others.begin(); other != others.end() && !removed; ++other) {
    const Descriptor not_running = try_to_lock(other->second);
    if (!not_running) continue;
    for (const fs::path& file : entries_of(other->second)) {
      if (holds_state(file) && fs::remove(file, ignored)) removed = true;
    }
  }
  others_bytes_ = count_others();
  return removed;
}

uint64_t StateFolder::count_others() const {
  uint64_t bytes = 0;
  for (const fs::path& folder : entries_of(path_.parent_path())) {
    if (folder != path_) bytes += state_bytes_in(folder);
  }
  return bytes;
}

}  // namespace spillway
