#include "cli/model_names.h"

#include "checkpoint/hub/hub.h"
#include "checkpoint/hub/inventory.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

std::vector<std::string> list_ids(bool only_complete) {
  std::vector<std::string> ids;
  for (const hub::CachedRepo& repo : hub::list_cache(HubSettings::from_environment().cache)) {
    if (!only_complete || !repo.model.empty()) ids.push_back(repo.id);
    for (const hub::GgufVariant& variant : repo.variants) {
      if (!variant.id.empty() && (!only_complete || variant.complete)) ids.push_back(variant.id);
    }
  }
  return ids;
}

}  // namespace

std::string path_as_name(const std::string& path) {
  // Links are not followed: a snapshot's lead to blobs, which are named by hashes.
  const std::filesystem::path full = std::filesystem::absolute(path) / "";
  return one_line(full.lexically_normal().parent_path().string());
}

std::string saved_name(const std::string& model) {
  std::error_code too_long;  // as a hub id with a file's name can be
  return std::filesystem::exists(model, too_long) ? path_as_name(model) : model;
}

std::vector<std::string> complete_downloads() { return list_ids(true); }
std::vector<std::string> all_downloads() { return list_ids(false); }

}  // namespace spillway::cli
