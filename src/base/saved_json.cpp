#include "base/saved_json.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

Json wrap(const Json& version, const Json& content) {
  const std::string text = version.dump() + content.dump();
  return {{"version", version},
          {"checksum", fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()))},
          {"content", content}};
}

bool is_sound(Json file) {
  return file.is_object() && file["version"].is_number_integer() && file["content"].is_object() &&
         file["checksum"] == wrap(file["version"], file["content"])["checksum"];
}

}  // namespace

Json SavedJson::read_checked() const {
  std::error_code ignored;
  if (!fs::exists(path_, ignored)) return Json::object();
  try {
    if (Json file = read_json(path_); is_sound(file)) return file;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  const fs::path aside = fs::path(path_) += ".damaged";
  fs::rename(path_, aside, ignored);
  spdlog::warn("{}: damaged, so it was set aside as {} and will be made again", path_.string(),
               aside.filename().string());
  return Json::object();
}

Json SavedJson::read() const {
  const Json file = read_checked();
  return file.value("version", 0) == version_ ? file["content"] : Json::object();
}

void SavedJson::write(const Json& content) const {
  if (read_checked().value("version", 0) > version_) return;
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  const fs::path partial = fs::path(path_) += fmt::format(".{:x}", std::random_device()());
  std::ofstream out(partial);
  out << wrap(version_, content).dump(1) << '\n';
  out.close();
  error = {out ? 0 : errno, std::generic_category()};
  if (out) fs::rename(partial, path_, error);
  if (out && !error) return;
  spdlog::warn("{}: cannot be saved ({}), so the next run will measure again", path_.string(),
               error.message());
  fs::remove(partial, error);
}

}  // namespace spillway
