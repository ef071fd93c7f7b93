#include "checkpoint/hub/selection.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/hub/ascii.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/safetensors.h"

namespace spillway::hub {
namespace {

constexpr auto kTextFiles = std::to_array<std::string_view>(
    {"generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
     "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja",
     "hadamard_packing.json"});

// For an id with no tag, in llama.cpp's order.
constexpr auto kDefaultTags = std::to_array<const char*>({"Q4_K_M", "Q8_0"});

template <typename Predicate>
std::vector<std::string> names_where(const Listing& listing, const Predicate& wanted) {
  std::vector<std::string> names;
  for (const auto& [name, file] : listing.files) {
    if (wanted(name)) names.push_back(name);
  }
  return names;
}

std::vector<std::string> gguf_files(const Listing& listing) {
  return names_where(listing, [](const std::string& name) { return name.ends_with(".gguf"); });
}

const RepoFile& required_file(const ModelId& id, const Listing& listing, std::string_view name) {
  const auto found = listing.files.find(name);
  if (found == listing.files.end()) {
    throw Error("{}: the repository lacks {}; use another release of the model", id.repo(), name);
  }
  return found->second;
}

// As a whole word, so that F16 is not found in BF16, nor Q4_K in Q4_K_M.
bool mentions(const std::string& file_name, const std::string& tag,
              std::string_view may_precede = "/-._") {
  const std::string name = "/" + to_upper(file_name) + "/";
  const std::string word = to_upper(tag);
  for (size_t at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
    const std::string_view may_follow = "/-.";
    if (may_precede.find(name[at - 1]) != std::string_view::npos &&
        may_follow.find(name[at + word.size()]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> with_tag(std::vector<std::string> models, const std::string& tag) {
  std::erase_if(models, [&](const std::string& name) { return !mentions(name, tag); });
  const auto avoid = [&](const auto& is_unlikely) {
    if (!std::ranges::all_of(models, is_unlikely)) std::erase_if(models, is_unlikely);
  };
  // Some name a DFlash companion in capitals, which the convention does not cover.
  avoid([](const std::string& name) { return to_upper(name).find("DFLASH") != std::string::npos; });
  // Unsloth publishes UD-Q4_K_M beside Q4_K_M, or instead of it.
  avoid([&](const std::string& name) { return mentions(name, "UD-" + tag); });
  return models;
}

// A whole path comes before a file's name, which several folders may have.
std::vector<std::string> with_name(const Listing& listing, const std::string& wanted) {
  if (listing.files.contains(wanted)) return {wanted};
  return names_where(listing,
                     [&](const std::string& name) { return name.ends_with("/" + wanted); });
}

// The first part of each model that `tag` could mean.
std::vector<std::string> find_matches(const Listing& listing, const std::string& tag) {
  std::vector<std::string> models = listed_ggufs(listing);
  if (tag.empty()) {
    for (const char* usual : kDefaultTags) {
      if (std::vector<std::string> found = with_tag(models, usual); !found.empty()) return found;
    }
    return models;
  }
  std::vector<std::string> found;
  if (tag.ends_with(".gguf")) found = with_name(listing, tag);
  if (found.empty()) found = with_tag(is_companion_name(tag) ? gguf_files(listing) : models, tag);
  std::set<std::string> firsts;
  for (const std::string& part : found) firsts.insert(gguf_parts(part).front());
  return {firsts.begin(), firsts.end()};
}

// Nothing unless all of them are listed.
std::vector<RepoFile> listed_parts(const std::string& gguf, const Listing& listing) {
  std::vector<RepoFile> files;
  for (const std::filesystem::path& part : gguf_parts(gguf)) {
    const auto found = listing.files.find(part.native());
    if (found == listing.files.end()) return {};
    files.push_back(found->second);
  }
  return files;
}

Selection select_gguf(const ModelId& id, const Listing& listing) {
  Selection selection{.gguf = choose_gguf(id, listing)};
  for (const std::filesystem::path& part : gguf_parts(selection.gguf)) {
    selection.files.push_back(required_file(id, listing, part.native()));
  }
  selection.companion = choose_companion(selection.gguf, listing);
  return selection;
}

std::vector<std::string> top_level_safetensors(const Listing& listing) {
  return names_where(listing, [](const std::string& name) {
    return name.ends_with(".safetensors") && name.find('/') == std::string::npos;
  });
}

}  // namespace

std::vector<RepoFile> Selection::with_companion() const {
  std::vector<RepoFile> all = files;
  all.insert(all.end(), companion.begin(), companion.end());
  return all;
}

const RepoFile* needed_index(const ModelId& id, const Listing& listing) {
  const auto index = listing.files.find(kSafetensorsIndexName);
  return id.quantisation.empty() && index != listing.files.end() ? &index->second : nullptr;
}

Selection select_files(const ModelId& id, const Listing& listing,
                       const std::filesystem::path& index) {
  if (!id.quantisation.empty()) return select_gguf(id, listing);
  const std::vector<std::string> shards = safetensors_shards(index, top_level_safetensors(listing));
  if (shards.empty()) return select_gguf(id, listing);

  Selection selection{{required_file(id, listing, kConfigName)}};
  if (const RepoFile* file = needed_index(id, listing)) selection.files.push_back(*file);
  for (const std::string_view name : kTextFiles) {
    if (listing.files.contains(name)) selection.files.push_back(required_file(id, listing, name));
  }
  selection.first_weights = selection.files.size();
  for (const std::string& shard : shards) {
    selection.files.push_back(required_file(id, listing, shard));
  }
  return selection;
}

std::vector<std::string> listed_ggufs(const Listing& listing) {
  return gguf_models(gguf_files(listing));
}

std::string choose_gguf(const ModelId& id, const Listing& listing) {
  const std::vector<std::string> models = listed_ggufs(listing);
  const std::vector<std::string> matches = find_matches(listing, id.quantisation);
  if (matches.empty() && models.empty()) {
    throw Error("{}: has no {} model; use a release of it that is in that format", id.repo(),
                id.quantisation.empty() ? "safetensors or GGUF" : "GGUF");
  }
  if (matches.empty()) {
    throw Error("{}: has no {}; after the colon, name the quantisation of one of {}", id.repo(),
                id.quantisation, fmt::join(models, ", "));
  }
  if (matches.size() > 1) {
    throw Error(
        "{0}: has several GGUF models; write {0}:NAME, where NAME is the quantisation or "
        "the file name of one of {1}",
        id.repo(), fmt::join(matches, ", "));
  }
  return matches.front();
}

std::vector<RepoFile> choose_companion(const std::string& gguf, const Listing& listing) {
  const uint64_t model_bytes = bytes_of(listed_parts(gguf, listing));
  bool has_whole_models = false;
  for (const std::string& companion : mtp_companions(gguf, gguf_files(listing))) {
    std::vector<RepoFile> parts = listed_parts(companion, listing);
    // Model-mtp-Q8_0.gguf may be a whole model with its head, and then so are its siblings.
    const bool is_plain = std::filesystem::path(companion).filename().string().starts_with("mtp-");
    const bool fits = bytes_of(parts) <= std::max(model_bytes / (is_plain ? 1 : 4), kLargeDownload);
    has_whole_models |= !fits && !is_plain;
    if (!parts.empty() && fits && (is_plain || !has_whole_models)) return parts;
  }
  return {};
}

bool is_whole_tag(const std::string& tag, const std::string& gguf) {
  return mentions(gguf, tag, "/-.") && !mentions(gguf, "UD-" + tag);
}

std::string tag_of(const std::string& gguf, const Listing& listing) {
  const auto is_enough = [&](const std::string& tag) {
    return ModelId::is_tag(tag) && find_matches(listing, tag) == std::vector{gguf};
  };
  const std::filesystem::path path = gguf;
  const std::string stem = path.stem().string().substr(0, path.stem().string().rfind("-00001-of-"));
  for (size_t start = stem.size(); start-- > 0;) {
    const bool starts_word = start == 0 || stem[start - 1] == '-' || stem[start - 1] == '.';
    const bool after_ud = stem.substr(0, start).ends_with("UD-");
    if (starts_word && !after_ud && is_enough(stem.substr(start))) return stem.substr(start);
  }
  return is_enough(path.filename()) ? path.filename() : path;
}

}  // namespace spillway::hub
