#include "checkpoint/gguf_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <string_view>

namespace spillway {
namespace {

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
bool is_language_model(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.ends_with(".gguf") && !name.starts_with('.') && !name.starts_with("imatrix") &&
         name.find("mmproj") == std::string::npos;
}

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
  std::set<std::string> models;
  for (const std::string& name : names) {
    if (!is_language_model(name)) continue;
    const std::optional<Split> split = parse_split(name);
    models.insert(split ? split->part(1) : name);
  }
  return {models.begin(), models.end()};
}

}  // namespace spillway
