#include "engine/prefix_cache/saved_data.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"
#include "base/file_lock.h"
#include "base/folder.h"
#include "base/saved_json.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr int kNameVersion = 1;
constexpr size_t kKeyDigits = 16;
constexpr std::string_view kConversationPrefix = "chat-";
constexpr std::string_view kRatesName = "machine.json";

bool is_real_folder(const fs::path& path) { return fs::is_directory(fs::symlink_status(path)); }

// What removing it would free.
uint64_t bytes_in(const fs::path& path) {
  if (is_real_folder(path)) {
    uint64_t bytes = 0;
    for (const fs::path& entry : entries_of(path)) bytes += bytes_in(entry);
    return bytes;
  }
  std::error_code gone;
  const uint64_t bytes = fs::file_size(path, gone);
  return gone || fs::is_symlink(path, gone) ? 0 : bytes;
}

// Of KEY, chat-KEY, or either with endings, which damaged and unfinished files have too. Empty for
// what is not Spillway's.
std::string key_in(const fs::path& path) {
  std::string name = path.filename();
  if (name.starts_with(kConversationPrefix)) name.erase(0, kConversationPrefix.size());
  name = name.substr(0, name.find('.'));
  const bool is_hex = name.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_hex && name.size() == kKeyDigits ? name : "";
}

SavedJson name_file(std::string_view key) {
  return {saved_data_folder() / "names" / fmt::format("{}.json", key), kNameVersion};
}

std::string name_of(const std::string& key) {
  const Json name = name_file(key).read()["name"];
  return name.is_string() ? name.get<std::string>() : key;
}

void count(const fs::path& path, SavedModel& model) {
  model.paths.push_back(path);
  const fs::path kind = path.parent_path().filename();
  if (kind == "names") return;
  if (kind == "usage") {
    model.usage_bytes += bytes_in(path);
  } else if (path.filename().native().starts_with(kConversationPrefix)) {
    model.conversation_bytes += bytes_in(path);
  } else {
    model.state_bytes += bytes_in(path);
  }
  std::error_code gone;
  const auto written = std::chrono::file_clock::to_sys(fs::last_write_time(path, gone));
  if (gone) return;
  model.last_used = std::max(model.last_used, std::chrono::floor<std::chrono::seconds>(written));
}

std::vector<fs::path> rates_files() {
  std::vector<fs::path> files = entries_of(saved_data_folder());
  std::erase_if(files, [](const fs::path& file) {
    return !file.filename().native().starts_with(kRatesName);
  });
  return files;
}

}  // namespace

fs::path conversation_file(uint64_t model_key) {
  return saved_data_folder() / "state" /
         fmt::format("{}{:016x}.json", kConversationPrefix, model_key);
}

void name_saved_data(uint64_t key, const std::string& name) {
  const std::string digits = fmt::format("{:016x}", key);
  if (name_of(digits) != name) name_file(digits).write({{"name", name}});
}

std::vector<SavedModel> list_saved_models() {
  std::map<std::string, SavedModel> by_name;
  // Names go last, so that what an interrupted clearing leaves still has one.
  for (const char* kind : {"state", "usage", "names"}) {
    for (const fs::path& path : entries_of(saved_data_folder() / kind)) {
      if (const std::string key = key_in(path); !key.empty()) count(path, by_name[name_of(key)]);
    }
  }
  std::vector<SavedModel> models;
  models.reserve(by_name.size());
  for (auto& [name, model] : by_name) models.emplace_back(std::move(model)).name = name;
  return models;
}

uint64_t clear_saved_models(std::span<const SavedModel> models) {
  std::vector<Descriptor> locks;
  for (const SavedModel& model : models) {
    for (const fs::path& path : model.paths) {
      if (!is_real_folder(path)) continue;
      std::optional<Descriptor> lock = try_lock_alone(path);
      if (!lock) {
        throw Error("{}: a running Spillway is saving its state; stop that first", model.name);
      }
      locks.push_back(std::move(*lock));
    }
  }
  uint64_t freed = 0;
  for (const SavedModel& model : models) {
    std::ranges::for_each(model.paths, remove_path);
    freed += model.bytes();
  }
  return freed;
}

uint64_t measured_rates_bytes() {
  uint64_t bytes = 0;
  for (const fs::path& file : rates_files()) bytes += bytes_in(file);
  return bytes;
}

uint64_t clear_measured_rates() {
  const uint64_t bytes = measured_rates_bytes();
  std::ranges::for_each(rates_files(), remove_path);
  return bytes;
}

}  // namespace spillway
