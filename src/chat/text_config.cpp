#include "chat/text_config.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "chat/conventions/conventions.h"
#include "chat/plain_text.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr SamplingOptions kTransformersSampling{.top_k = 50};
constexpr const char* kGenerationConfig = "generation_config.json";

// A JSON object, in which null means absent, with errors that name its file.
class Settings {
 public:
  Settings(const Json& object, fs::path path) : object_(object), path_(std::move(path)) {
    if (!object_.is_object()) throw Error("{}: not a JSON object; download it again", origin());
  }

  std::string origin() const { return path_.string(); }

  const Json* find(const std::string& key) const {
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
  }

  template <typename T>
  std::optional<T> get(const std::string& key) const {
    const Json* value = find(key);
    if (!value) return std::nullopt;
    if (std::is_same_v<T, int64_t> && !value->is_number_integer()) reject(key);
    try {
      return value->get<T>();
    } catch (const Json::type_error&) {
      reject(key);
    }
  }

  // A single value counts as a list of one.
  std::vector<Token> token_ids(const std::string& key) const {
    const Json* value = find(key);
    if (!value) return {};
    std::vector<Token> tokens;
    for (const Json& id : *value) {
      if (!id.is_number_integer()) reject(key);
      if (id >= 0 && id <= std::numeric_limits<Token>::max()) tokens.push_back(id.get<Token>());
    }
    return tokens;
  }

  // A string, or an object that describes an added token.
  std::optional<std::string> token_text(const std::string& key) const {
    const Json* value = find(key);
    if (value && value->is_object()) return Settings(*value, path_).get<std::string>("content");
    return get<std::string>(key);
  }

  [[noreturn]] void reject(const std::string& key) const {
    throw Error("{}: \"{}\" has the wrong type; correct it or download the file again", origin(),
                key);
  }

 private:
  const Json& object_;
  fs::path path_;
};

// A link whose target is gone counts as present, so that it is reported instead of passed over.
bool is_present(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

Json read_if_present(const fs::path& path) {
  return is_present(path) ? read_json(path) : Json::object();
}

void add_stop_tokens(TextConfig& config, const std::vector<Token>& tokens) {
  for (const Token token : tokens) {
    if (std::ranges::count(config.stop_tokens, token) == 0) config.stop_tokens.push_back(token);
  }
}

struct SamplingKeys {
  std::string temperature, top_k, top_p, min_p, repetition_penalty;
};

// Unless the family has its own way, it `samples` only if the files say so.
SamplingOptions read_sampling(const Settings& settings, const SamplingKeys& keys,
                              const Conventions& conventions, std::optional<bool> samples) {
  const SamplingOptions defaults = conventions.sampling.value_or(kTransformersSampling);
  const int64_t top_k =
      settings.get<int64_t>(keys.top_k).value_or(static_cast<int64_t>(defaults.top_k));
  const SamplingOptions options{
      .repetition_penalty = settings.get<float>(keys.repetition_penalty).value_or(1),
      .temperature = samples.value_or(conventions.sampling.has_value())
                         ? settings.get<float>(keys.temperature).value_or(defaults.temperature)
                         : 0,
      .top_k = static_cast<size_t>(std::max<int64_t>(top_k, 0)),  // some write -1 for "all"
      .top_p = settings.get<float>(keys.top_p).value_or(defaults.top_p),
      .min_p = settings.get<float>(keys.min_p).value_or(0),
  };
  try {
    options.validate();
  } catch (const Error& error) {
    throw Error("{}: {}", settings.origin(), error.what());
  }
  return options;
}

SamplingOptions read_folder_sampling(const Checkpoint& checkpoint) {
  const fs::path generation_path = checkpoint.path() / kGenerationConfig;
  const Json generation = read_if_present(generation_path);
  const Settings settings = is_present(generation_path)
                                ? Settings(generation, generation_path)
                                : Settings(checkpoint.config(), checkpoint.config_path());
  return read_sampling(settings, {"temperature", "top_k", "top_p", "min_p", "repetition_penalty"},
                       conventions_of(checkpoint), settings.get<bool>("do_sample"));
}

SamplingOptions read_gguf_sampling(const Checkpoint& checkpoint) {
  const Settings metadata(checkpoint.config(), checkpoint.config_path());
  // Converters copy these from generation_config.json, and leave out do_sample.
  const SamplingKeys keys{"general.sampling.temp", "general.sampling.top_k",
                          "general.sampling.top_p", "general.sampling.min_p",
                          "general.sampling.penalty_repeat"};
  const bool samples =
      std::ranges::any_of(std::array{keys.temperature, keys.top_k, keys.top_p, keys.min_p},
                          [&](const std::string& key) { return metadata.find(key) != nullptr; });
  return read_sampling(metadata, keys, conventions_of(checkpoint),
                       samples ? std::optional(true) : std::nullopt);
}

// "chat_template" is the text, or a list of {"name", "template"}.
std::map<std::string, TemplateSource> read_templates(const Settings& settings) {
  const std::string key = "chat_template";
  const Json* value = settings.find(key);
  if (!value) return {};
  if (value->is_string()) return {{"default", {value->get<std::string>(), settings.origin()}}};
  std::map<std::string, TemplateSource> templates;
  for (const Json& item : *value) {
    if (!item.is_object()) settings.reject(key);
    const Settings entry(item, settings.origin());
    const auto name = entry.get<std::string>("name");
    const auto text = entry.get<std::string>("template");
    if (!name || !text) settings.reject(key);
    templates[*name] = {*text, settings.origin()};
  }
  return templates;
}

// As in transformers, a template in a file of its own replaces those in tokenizer_config.json.
std::map<std::string, TemplateSource> find_templates(const fs::path& folder,
                                                     const Settings& tokenizer_config) {
  std::map<std::string, TemplateSource> templates;
  for (const auto& [name, file] :
       {std::pair{"default", "chat_template.jinja"},
        std::pair{"tool_use", "additional_chat_templates/tool_use.jinja"}}) {
    const fs::path path = folder / file;
    if (is_present(path)) templates[name] = {read_plain_text(path), path.string()};
  }
  if (templates.empty()) {
    const fs::path path = folder / "chat_template.json";
    templates = read_templates(Settings(read_if_present(path), path));
  }
  return templates.empty() ? read_templates(tokenizer_config) : templates;
}

TextConfig read_folder(const Checkpoint& checkpoint, const Tokenizer& tokenizer) {
  const fs::path tokenizer_path = checkpoint.path() / "tokenizer_config.json";
  const fs::path map_path = checkpoint.path() / "special_tokens_map.json";
  const fs::path generation_path = checkpoint.path() / kGenerationConfig;
  const Json tokenizer_json = read_if_present(tokenizer_path);
  const Json map_json = read_if_present(map_path);
  const Json generation_json = read_if_present(generation_path);
  const Settings tokenizer_config(tokenizer_json, tokenizer_path);
  const Settings token_map(map_json, map_path);
  const Settings generation(generation_json, generation_path);
  const Settings model(checkpoint.config(), checkpoint.config_path());

  TextConfig config{.templates = find_templates(checkpoint.path(), tokenizer_config)};
  for (const std::string name : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    auto text = tokenizer_config.token_text(name);
    if (!text) text = token_map.token_text(name);
    if (text) config.special_tokens[name] = *text;
  }

  // Each of these files is, for some published model, the only one that names the end of a turn.
  add_stop_tokens(config, generation.token_ids("eos_token_id"));
  add_stop_tokens(config, model.token_ids("eos_token_id"));
  if (const Json* text_model = model.find("text_config")) {
    add_stop_tokens(config, Settings(*text_model, model.origin()).token_ids("eos_token_id"));
  }
  if (const auto eos = config.special_tokens.find("eos_token");
      eos != config.special_tokens.end()) {
    if (const auto token = tokenizer.find(eos->second)) add_stop_tokens(config, {*token});
  }
  return config;
}

TextConfig read_gguf(const Checkpoint& checkpoint, const Tokenizer& tokenizer) {
  const Settings metadata(checkpoint.config(), checkpoint.config_path());
  TextConfig config;
  for (const auto& [name, key] : {std::pair{"default", "tokenizer.chat_template"},
                                  std::pair{"tool_use", "tokenizer.chat_template.tool_use"}}) {
    if (const auto text = metadata.get<std::string>(key)) {
      config.templates[name] = {*text, metadata.origin()};
    }
  }

  const auto ids = [&](std::string_view role) {
    return metadata.token_ids(fmt::format("tokenizer.ggml.{}_token_id", role));
  };
  for (const auto& [name, role] :
       {std::pair{"bos_token", "bos"}, std::pair{"eos_token", "eos"},
        std::pair{"unk_token", "unknown"}, std::pair{"pad_token", "padding"}}) {
    for (const Token token : ids(role)) config.special_tokens[name] = tokenizer.bytes(token);
  }
  for (const char* role : {"eos", "eot", "eom"}) add_stop_tokens(config, ids(role));
  // A GGUF has room for one "eos", which may be the end of a turn or of a text, and often no "eot".
  for (const char* text :
       {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>"}) {
    const auto token = tokenizer.find(text);
    if (token && tokenizer.is_special(*token)) add_stop_tokens(config, {*token});
  }
  return config;
}

}  // namespace

Tokenizer load_tokenizer(const Checkpoint& checkpoint) {
  return checkpoint.container() == Container::kGguf
             ? Tokenizer::from_gguf(checkpoint.config(), checkpoint.path().string())
             : Tokenizer::from_json_file(checkpoint.path() / "tokenizer.json");
}

SamplingOptions read_default_sampling(const Checkpoint& checkpoint) {
  return checkpoint.container() == Container::kGguf ? read_gguf_sampling(checkpoint)
                                                    : read_folder_sampling(checkpoint);
}

TextConfig read_text_config(const Checkpoint& checkpoint, const Tokenizer& tokenizer) {
  const Conventions conventions = conventions_of(checkpoint);
  const bool is_gguf = checkpoint.container() == Container::kGguf;
  TextConfig config = (is_gguf ? read_gguf : read_folder)(checkpoint, tokenizer);
  config.sampling = read_default_sampling(checkpoint);
  if (is_gguf && conventions.replaces_gguf_template) config.templates.clear();
  if (config.templates.empty() && !conventions.chat_template.empty()) {
    config.templates = {{"default", {conventions.chat_template, "the built-in chat template"}}};
  }
  for (const std::string_view text : conventions.stop_tokens) {
    if (const auto token = tokenizer.find(text)) add_stop_tokens(config, {*token});
  }
  return config;
}

}  // namespace spillway
