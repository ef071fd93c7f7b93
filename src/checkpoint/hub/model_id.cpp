#include "checkpoint/hub/model_id.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace spillway::hub {
namespace {

// The hub's rules for names. "--" is what separates them in the cache.
bool is_name(std::string_view text, size_t max_length = 96) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && text.size() <= max_length && is_word(text.front()) &&
         is_word(text.back()) && text.find("--") == std::string_view::npos &&
         text.find("..") == std::string_view::npos &&
         std::ranges::all_of(text, [&](char c) { return is_word(c) || c == '-' || c == '.'; });
}

}  // namespace

bool ModelId::is_tag(std::string_view text) {
  // A file's name is only compared with those that the hub lists.
  const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
  if (text.ends_with(".gguf")) return std::ranges::none_of(text, is_control);
  return is_name(text, text.size());
}

std::optional<ModelId> ModelId::parse(std::string_view text) {
  ModelId id;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    id.quantisation = text.substr(colon + 1);
    if (!is_tag(id.quantisation)) return std::nullopt;
    text = text.substr(0, colon);
  }
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  id.owner = text.substr(0, slash);
  id.name = text.substr(slash + 1);
  if (!is_name(id.owner) || !is_name(id.name)) return std::nullopt;
  return id;
}

ModelId ModelId::expect(std::string_view text) {
  if (std::optional<ModelId> id = parse(text)) return std::move(*id);
  throw Error("{}: not a hub id; write it like owner/name or owner/name:Q4_K_M", text);
}

}  // namespace spillway::hub
