#include "checkpoint/gguf_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMtp = "mtp-";
constexpr auto kCompanionWords =
    std::to_array<std::string_view>({kMtp, "dflash-", "dspark-", "eagle3-"});

struct Split {
  std::string stem;
  size_t count = 0;

  std::string part(size_t number) const {
    return fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, count);
  }
};

std::optional<Split> parse_split(const std::string& name) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  if (name.size() < kEnding.size()) return std::nullopt;
  const size_t stem_size = name.size() - kEnding.size();
  const std::string ending = name.substr(stem_size);
  const bool matches =
      std::ranges::equal(ending, kEnding, [](unsigned char c, unsigned char wanted) {
        return wanted == '#' ? std::isdigit(c) != 0 : c == wanted;
      });
  if (!matches) return std::nullopt;
  const size_t number = std::stoul(ending.substr(kEnding.find('#')));
  const size_t count = std::stoul(ending.substr(kEnding.rfind('-') + 1));
  if (number == 0 || number > count) return std::nullopt;
  return Split{name.substr(0, stem_size), count};
}

// Vision projectors and importance matrices are GGUF files too, as by name are macOS's "._" files.
bool holds_language_weights(const fs::path& path) {
  const std::string name = path.filename();
  return name.ends_with(".gguf") && !name.starts_with('.') && !name.starts_with("imatrix") &&
         name.find("mmproj") == std::string::npos;
}

std::set<std::string> first_parts(std::span<const std::string> names) {
  std::set<std::string> firsts;
  for (const std::string& name : names) {
    if (!holds_language_weights(name)) continue;
    const std::optional<Split> split = parse_split(name);
    firsts.insert(split ? split->part(1) : name);
  }
  return firsts;
}

// Only in lower case: Model-MTP-Q8_0.gguf is a whole model that has its MTP head.
bool has_word(const fs::path& path, std::string_view word) {
  const std::string name = path.filename();
  for (size_t at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
    if (at == 0 || std::isalnum(static_cast<unsigned char>(name[at - 1])) == 0) return true;
  }
  return false;
}

// "Q4_K_M/mtp-Model-7B-q4_k_m.gguf" has the model "Model-7B", the quantisation "Q4_K_M" and 4 bits.
struct Label {
  std::string model;
  std::string quantisation;
  int bits = 0;

  explicit Label(const fs::path& path) {
    const std::optional<Split> split = parse_split(path.filename());
    const std::string stem = split ? split->stem : path.stem().string();
    const size_t last_word = stem.find_last_of("-.") + 1;  // npos + 1 is 0
    model = stem.substr(0, last_word);
    if (const size_t at = model.find(kMtp); at != std::string::npos) model.erase(at, kMtp.size());
    if (!model.empty()) model.pop_back();
    for (const unsigned char c : stem.substr(last_word)) {
      quantisation += static_cast<char>(std::toupper(c));
    }
    const size_t digits = std::min(quantisation.find_first_of("0123456789"), quantisation.size());
    std::from_chars(quantisation.data() + digits, quantisation.data() + quantisation.size(), bits);
  }
};

}  // namespace

std::vector<std::filesystem::path> gguf_parts(const std::filesystem::path& part) {
  const std::optional<Split> split = parse_split(part);
  if (!split) return {part};
  std::vector<std::filesystem::path> parts;
  parts.reserve(split->count);
  for (size_t number = 1; number <= split->count; ++number) parts.emplace_back(split->part(number));
  return parts;
}

std::vector<std::string> gguf_models(std::span<const std::string> names) {
  const std::set<std::string> firsts = first_parts(names);
  std::vector<std::string> models;
  std::ranges::remove_copy_if(firsts, std::back_inserter(models), is_companion_name);
  if (!models.empty()) return models;
  // With nothing for it to accompany, Model-mtp-Q8_0.gguf is a whole model too.
  std::ranges::remove_copy_if(firsts, std::back_inserter(models), [](const fs::path& path) {
    return std::ranges::any_of(kCompanionWords, [&](std::string_view word) {
      return path.filename().native().starts_with(word);
    });
  });
  return models;
}

bool is_companion_name(std::string_view name) {
  return std::ranges::any_of(kCompanionWords,
                             [&](std::string_view word) { return has_word(name, word); });
}

std::vector<fs::path> companion_folders(const fs::path& model) {
  const fs::path folder = model.parent_path();
  const std::string folder_name = folder.filename();
  if (folder_name.empty() || model.filename().native().find(folder_name) == std::string::npos) {
    return {folder};
  }
  return {folder, folder.parent_path()};
}

std::vector<std::string> mtp_companions(const fs::path& model, std::span<const std::string> names) {
  if (is_companion_name(model.native())) return {};
  const std::vector<fs::path> folders = companion_folders(model);
  const std::vector<std::string> models = gguf_models(names);
  const Label own(model);

  std::set<std::tuple<ptrdiff_t, bool, int, std::string>> ranked;
  for (const std::string& name : first_parts(names)) {
    const auto folder = std::ranges::find(folders, fs::path(name).parent_path());
    if (!has_word(name, kMtp) || folder == folders.end()) continue;
    const Label label(name);
    const auto is_named = [&](const fs::path& path) {
      return path.filename().native().find(label.model) != std::string::npos;
    };
    // A folder may hold many models, each with its own companion.
    if (!is_named(model) && std::ranges::any_of(models, is_named)) continue;
    ranked.emplace(folder - folders.begin(), label.quantisation != own.quantisation,
                   std::abs(label.bits - own.bits), name);
  }
  std::vector<std::string> companions;
  companions.reserve(ranked.size());
  for (const auto& entry : ranked) companions.push_back(std::get<std::string>(entry));
  return companions;
}

}  // namespace spillway
