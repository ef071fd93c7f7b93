#include "batch/input/prompt_template.h"

#include <utility>

#include "api/json_text.h"
#include "chat/chat_request.h"
#include "text/tokenizer/unicode.h"

namespace spillway::batch {
namespace {

// Of the {name} with which `text` begins. Empty if it does not.
std::string_view leading_name(std::string_view text) {
  const size_t end = text.find_first_of("{}\":\n", 1);
  if (!text.starts_with('{') || end == std::string_view::npos || text[end] != '}') return {};
  const std::string_view name = text.substr(1, end - 1);
  return trim(name).empty() ? std::string_view() : name;
}

[[noreturn]] void report_missing(const Record& record, std::string_view field) {
  std::string names;
  for (const auto& [name, value] : record.fields.items()) {
    names += fmt::format("{}{:?}", names.empty() ? "" : ", ", name);
  }
  const std::string header =
      record.header_line > 0 ? fmt::format(", or make line {} the header", record.header_line) : "";
  throw BadRequest("{} has no field {:?}, only [{:.200}]; name those in --prompt{}", record.place,
                   field, names, header);
}

std::string words_of(const Json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : api::dump(value);
}

}  // namespace

PromptTemplate::PromptTemplate(std::string_view text) {
  while (!text.empty()) {
    const std::string_view name = leading_name(text);
    const std::string_view escaped = text.starts_with('{') ? leading_name(text.substr(1)) : "";
    if (!escaped.empty() && text.substr(escaped.size() + 3).starts_with('}')) {
      ending_ += fmt::format("{{{}}}", escaped);
      text.remove_prefix(escaped.size() + 4);
    } else if (!name.empty()) {
      parts_.push_back({std::exchange(ending_, {}), std::string(name)});
      text.remove_prefix(name.size() + 2);
    } else {
      ending_ += text.front();
      text.remove_prefix(1);
    }
  }
  if (parts_.empty()) throw Error("it names no field; write {{text}} where a document belongs");
}

std::string PromptTemplate::fill(const Record& record) const {
  std::string filled;
  bool is_blank = true;
  for (const auto& [text, field] : parts_) {
    const Json* value = record.find(field);
    if (!value) report_missing(record, field);
    const std::string words = words_of(*value);
    is_blank = is_blank && trim(words).empty();
    filled += text + words;
  }
  if (is_blank) throw BadRequest("{} has a blank {:?}", record.place, parts_.front().field);
  return filled + ending_;
}

std::string PromptTemplate::own_text() const {
  std::string text;
  for (const Part& part : parts_) text += part.text + '\n';
  return text + ending_;
}

}  // namespace spillway::batch
