#include "api/output_format.h"

#include <algorithm>
#include <array>
#include <utility>

#include "api/json_text.h"
#include "api/reading.h"

namespace spillway::api {
namespace {

// The last two choose among vLLM's ways of doing the same thing.
constexpr auto kStructuredKeys = std::to_array<std::string_view>(
    {"json", "json_object", "regex", "grammar", "choice", "disable_fallback", "_backend"});

// Clients send an empty text for a constraint that they do not want.
bool is_set(const Field& field) { return field && !(field.is_text() && field.text().empty()); }

class FormatReader {
 public:
  explicit FormatReader(ReplyRules& rules) : rules_(rules) {}

  // OpenAI's, in which llama.cpp also takes a schema beside any type.
  void add_format(const Field& format) {
    if (!format) return;
    const std::string_view type = format["type"].text();
    if (type != "text" && type != "json_object" && type != "json_schema") {
      format["type"].reject("must be one of text, json_object, json_schema");
    }
    const Field wrapper = format["json_schema"];
    const Field schema = wrapper ? wrapper["schema"] : format["schema"];
    const bool has_schema = type == "json_schema" || (wrapper && !wrapper.json().empty());
    add_schema(has_schema ? schema.required() : schema);
    if (is_set(schema)) add_description(wrapper ? wrapper["description"] : format["description"]);
    wants_json_ = wants_json_ || type == "json_object";
  }

  // Ollama's is a schema, or "json".
  void add_ollama_format(const Field& format) {
    if (!format.is_text()) {
      add_schema(format);
    } else if (format.text() == "json") {
      wants_json_ = true;
    } else if (is_set(format)) {
      format.reject(R"(must be "json" or a schema)");
    }
  }

  void add_json_switch(const Field& flag) { wants_json_ = wants_json_ || flag.flag() == true; }

  // vLLM takes a schema as text too.
  void add_schema(const Field& schema) {
    if (!is_set(schema)) return;
    check_is_first(schema);
    rules_.schema =
        schema.is_text() ? parse_body(schema.text(), "the schema") : schema.take_object();
  }

  void add_source(TextFormat::Kind kind, const Field& source) {
    if (!is_set(source)) return;
    check_is_first(source);
    rules_.format = TextFormat{.kind = kind, .source = source.take_text()};
  }

  void add_choices(const Field& list) {
    if (!list) return;
    check_is_first(list);
    TextFormat format{.kind = TextFormat::Kind::kChoice};
    for (const Field& choice : list.items()) format.choices.push_back(choice.take_text());
    if (format.choices.empty()) list.reject("must not be empty");
    rules_.format = std::move(format);
  }

  void finish() {
    if (!wants_json_ || rules_.schema) return;
    if (rules_.format) throw BadRequest("the reply cannot be both JSON and in another format");
    rules_.schema = Json{{"type", "object"}};
  }

 private:
  // The model is shown the schema, so that is where a description of the whole format goes.
  void add_description(const Field& description) {
    if (!is_set(description) || !rules_.schema || !rules_.schema->is_object()) return;
    Json& own = (*rules_.schema)["description"];
    std::string text = description.take_text();
    if (own.is_string() && own != text) text += "\n\n" + own.get<std::string>();
    own = std::move(text);
  }

  void check_is_first(const Field& field) const {
    if (rules_.schema || rules_.format) field.reject("is a second constraint; give only one");
  }

  ReplyRules& rules_;
  bool wants_json_ = false;
};

void refuse_other_members(const Field& structured) {
  if (!structured) return;
  for (const auto& member : structured.json().items()) {
    if (std::ranges::count(kStructuredKeys, member.key()) > 0) continue;
    refuse_if_set(structured[member.key()], "leave it out");
  }
}

}  // namespace

void read_output_format(ReplyRules& rules, const Field& body, const std::optional<Field>& own) {
  const Field structured = body["structured_outputs"];
  refuse_other_members(structured);

  FormatReader reader(rules);
  if (own) reader.add_format(*own);
  reader.add_format(body["response_format"]);
  reader.add_ollama_format(body["format"]);
  reader.add_json_switch(structured["json_object"]);
  for (const Field& schema : {structured["json"], body["guided_json"], body["json_schema"]}) {
    reader.add_schema(schema);
  }
  for (const Field& regex : {structured["regex"], body["guided_regex"], body["regex"]}) {
    reader.add_source(TextFormat::Kind::kRegex, regex);
  }
  for (const Field& grammar :
       {structured["grammar"], body["guided_grammar"], body["grammar"], body["ebnf"]}) {
    reader.add_source(TextFormat::Kind::kGbnf, grammar);
  }
  for (const Field& list : {structured["choice"], body["guided_choice"]}) reader.add_choices(list);
  reader.finish();
}

}  // namespace spillway::api
