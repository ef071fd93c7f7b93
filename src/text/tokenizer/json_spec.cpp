#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "text/tokenizer/spec.h"

namespace spillway {
namespace {

using Document = nlohmann::json;
using Event = Document::parse_event_t;

// Outside the three long lists. With a callback, parsing takes time in the square of these.
constexpr size_t kMaxOtherEvents = 10'000;
constexpr size_t kMaxSplits = 16;  // each is a level of recursion
constexpr size_t kMaxPrefixTokens = 64;

const std::string& string_of(const Document& value) { return value.get_ref<const std::string&>(); }

const Document::array_t& list_at(const Document& object, const char* key) {
  return object.at(key).get_ref<const Document::array_t&>();
}

// Absent and null are the same.
bool has(const Document& object, const char* key) {
  return object.contains(key) && !object.at(key).is_null();
}

AddedToken read_added_token(const Document& entry) {
  const bool special = entry.value("special", false);
  return {.id = read_token_id(entry.at("id")),
          .text = string_of(entry.at("content")),
          .special = special,
          .normalized = entry.value("normalized", !special),
          .single_word = entry.value("single_word", false),
          .lstrip = entry.value("lstrip", false),
          .rstrip = entry.value("rstrip", false)};
}

// A parser callback that moves the three long lists into the spec as they go by. As part of the
// document they would take several times the size of the file.
class ListReader {
 public:
  explicit ListReader(TokenizerSpec& spec) : spec_(spec) {}

  // Returns whether the document should keep the value.
  bool operator()(int depth, Event event, const Document& value) {
    if (depth > kMaxJsonDepth) refuse_malformed("its JSON nests too deeply");
    const bool keeps = take(depth, event, value);
    held_ = keeps ? held_ + 1 : held_outside_lists_;
    if (depth < (section_ == std::string_view("model") ? 3 : 2)) held_outside_lists_ = held_;
    if (held_ > kMaxOtherEvents) {
      refuse_malformed(fmt::format("its settings have more than {} parts", kMaxOtherEvents));
    }
    return keeps;
  }

 private:
  enum class List : uint8_t { kNone, kVocabulary, kMerges, kUnigrams };

  bool take(int depth, Event event, const Document& value) {
    if (event == Event::key && depth == 1) {
      section_ = string_of(value);
      list_ = List::kNone;
    }
    if (section_ == std::string_view("added_tokens") && depth == 2) return read_added(event, value);
    if (section_ != std::string_view("model")) return true;

    if (depth == 2) follow_model_field(event, value);
    if (depth == 3 && list_ == List::kVocabulary) return read_vocabulary(event, value);
    if (depth == 3 && list_ == List::kMerges) return read_merge(event, value);
    return list_ != List::kUnigrams || depth < 3;  // check_model() refuses those by name
  }

  void follow_model_field(Event event, const Document& value) {
    if (event == Event::key) key_ = string_of(value);
    list_ = List::kNone;
    if (event == Event::object_start && key_ == "vocab") list_ = List::kVocabulary;
    if (event == Event::array_start && key_ == "vocab") list_ = List::kUnigrams;
    if (event == Event::array_start && key_ == "merges") list_ = List::kMerges;
  }

  bool read_added(Event event, const Document& value) {
    if (event == Event::object_start) return true;
    if (event != Event::object_end) refuse_malformed("an added token is not an object");
    spec_.added.push_back(read_added_token(value));
    return false;
  }

  bool read_vocabulary(Event event, const Document& value) {
    if (event == Event::key) {
      key_ = string_of(value);
    } else {
      spec_.vocabulary.add_learned(read_token_id(value), key_);
    }
    return false;
  }

  bool read_merge(Event event, const Document& value) {
    if (event == Event::array_start) return true;
    if (value.is_string()) {
      spec_.merges.add(string_of(value));
    } else if (value.is_array() && value.size() == 2) {
      spec_.merges.add(string_of(value[0]), string_of(value[1]));
    } else {
      refuse_malformed("a merge is not a pair");
    }
    return false;
  }

  TokenizerSpec& spec_;
  std::string section_;  // the last key at the top level
  std::string key_;      // the last key inside "model"
  List list_ = List::kNone;
  size_t held_ = 0;  // events whose values are in the document
  size_t held_outside_lists_ = 0;
};

const std::string& type_of(const Document& step) { return string_of(step.at("type")); }

[[noreturn]] void refuse_step(std::string_view stage, const Document& step) {
  refuse_unsupported(fmt::format("the {} {}", stage, quote_excerpt(type_of(step))));
}

// A stage is null, one step, or a Sequence that has stages under `list_key`.
void flatten(const Document& stage, const char* list_key, std::vector<Document>& steps) {
  if (stage.is_null()) return;
  if (type_of(stage) == "Sequence") {
    for (const Document& inner : list_at(stage, list_key)) flatten(inner, list_key, steps);
  } else {
    steps.push_back(stage);
  }
}

std::vector<Document> steps_of(const Document& file, const char* stage, const char* list_key) {
  std::vector<Document> steps;
  if (file.contains(stage)) flatten(file.at(stage), list_key, steps);
  return steps;
}

bool has_every_byte(const Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) {
    if (!vocabulary.find_learned(std::string(1, static_cast<char>(byte)))) return false;
  }
  return true;
}

void check_model(const Document& model, const Vocabulary& vocabulary) {
  if (has(model, "type") && type_of(model) != "BPE") refuse_step("model", model);
  if (model.value("byte_fallback", false)) refuse_unsupported("SentencePiece's byte_fallback");
  if (has(model, "dropout") && model.at("dropout") != 0) refuse_unsupported("dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (has(model, affix) && !string_of(model.at(affix)).empty()) refuse_unsupported(affix);
  }
  if (!model.at("vocab").is_object() || !model.at("merges").is_array()) {
    refuse_malformed("vocab must be an object and merges a list");
  }
  if (has(model, "unk_token") && !has_every_byte(vocabulary)) refuse_unsupported("an unk_token");
}

Normalization read_normalizer(const Document& file) {
  const std::vector<Document> steps = steps_of(file, "normalizer", "normalizers");
  for (const Document& step : steps) {
    if (type_of(step) != "NFC") refuse_step("normalizer", step);
  }
  return steps.empty() ? Normalization::kNone : Normalization::kNfc;
}

SplitRule read_split(const Document& step) {
  if (type_of(step) == "Digits") {
    return {step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"};
  }
  if (type_of(step) != "Split") refuse_step("pre-tokenizer", step);
  if (step.at("pattern").contains("String")) refuse_unsupported("a Split on a String");

  const std::string& behavior = string_of(step.at("behavior"));
  const bool matches_only = behavior == "Removed" && step.value("invert", false);
  if (behavior != "Isolated" && !matches_only) {
    refuse_unsupported(fmt::format("the Split behavior {}", quote_excerpt(behavior)));
  }
  return {string_of(step.at("pattern").at("Regex")), !matches_only};
}

std::vector<SplitRule> read_pre_tokenizer(const Document& file) {
  std::vector<SplitRule> splits;
  bool byte_level = false;
  for (const Document& step : steps_of(file, "pre_tokenizer", "pretokenizers")) {
    if (byte_level) refuse_step("pre-tokenizer ByteLevel before", step);
    byte_level = type_of(step) == "ByteLevel";
    if (!byte_level) {
      splits.push_back(read_split(step));
    } else if (step.value("add_prefix_space", true)) {
      refuse_unsupported("add_prefix_space");
    } else if (step.value("use_regex", true)) {
      splits.push_back({std::string(kGpt2Pattern)});
    }
  }
  if (splits.size() > kMaxSplits) {
    refuse_unsupported(fmt::format("more than {} split patterns", kMaxSplits));
  }
  if (!byte_level) refuse_unsupported("BPE without the ByteLevel pre-tokenizer");
  return splits;
}

// Adds the tokens that a TemplateProcessing step puts before a single text, ahead of those that
// earlier steps put there.
void add_template_prefix(const Document& step, std::vector<Token>& prefix) {
  auto place = prefix.begin();
  for (const Document& item : list_at(step, "single")) {
    if (item.contains("Sequence")) break;
    const Document& special =
        step.at("special_tokens").at(string_of(item.at("SpecialToken").at("id")));
    for (const Document& id : list_at(special, "ids")) {
      if (prefix.size() == kMaxPrefixTokens) {
        refuse_unsupported(fmt::format("more than {} tokens before a text", kMaxPrefixTokens));
      }
      place = prefix.insert(place, read_token_id(id)) + 1;
    }
  }
}

std::vector<Token> read_post_processor(const Document& file) {
  std::vector<Token> prefix;
  for (const Document& step : steps_of(file, "post_processor", "processors")) {
    if (type_of(step) == "ByteLevel") continue;  // it only trims offsets
    if (type_of(step) != "TemplateProcessing") refuse_step("post-processor", step);
    add_template_prefix(step, prefix);
  }
  return prefix;
}

TokenizerSpec read_spec(std::string_view text) {
  TokenizerSpec spec;
  const Document file = Document::parse(text, ListReader(spec));
  check_model(file.at("model"), spec.vocabulary);
  spec.ignore_merges = file.at("model").value("ignore_merges", false);
  spec.normalization = read_normalizer(file);
  spec.splits = read_pre_tokenizer(file);
  spec.prefix = read_post_processor(file);
  for (const Document& step : steps_of(file, "decoder", "decoders")) {
    if (type_of(step) != "ByteLevel") refuse_step("decoder", step);
  }
  if (has(file, "added_tokens") && !file.at("added_tokens").is_array()) {
    refuse_malformed("added_tokens must be a list");
  }
  for (const AddedToken& token : spec.added) spec.vocabulary.add(token);
  return spec;
}

}  // namespace

TokenizerSpec read_tokenizer_json(std::string_view text) {
  try {
    return read_spec(text);
  } catch (const Document::parse_error& error) {
    refuse_damaged(fmt::format("not valid JSON at byte {}", error.byte));
  } catch (const Document::exception& error) {
    // What follows the library's tag reads like "key 'model' not found".
    const std::string_view message = error.what();
    refuse_malformed(quote_excerpt(message.substr(message.find(' ') + 1)));
  }
}

}  // namespace spillway
