// HellaSwag (Zellers et al., 2019). Only its validation set has published answers.

#include <fmt/format.h>

#include "bench/quality/json_problems.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/unicode.h"

namespace spillway::quality {
namespace {

void replace_all(std::string& text, std::string_view old, std::string_view with) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size())) {
    text.replace(at, old.size(), with);
  }
}

// The texts from wikiHow have markers such as [title] and [step].
std::string without_markers(std::string_view marked) {
  std::string text(trim(marked));
  replace_all(text, " [title]", ". ");
  for (size_t open = text.find('['); open != std::string::npos; open = text.find('[', open)) {
    const size_t close = text.find(']', open);
    if (close == std::string::npos) break;
    text.erase(open, close + 1 - open);
  }
  replace_all(text, "  ", " ");
  return text;
}

std::string capitalized(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    result += to_utf8(result.empty() ? jinja::to_upper(code) : jinja::to_lower(code));
    text.remove_prefix(size);
  }
  return result;
}

Problem read_problem(const api::Field& line) {
  Problem problem{.question = without_markers(
                      fmt::format("{}: {} {}", line["activity_label"].text(), line["ctx_a"].text(),
                                  capitalized(line["ctx_b"].text())))};
  for (const api::Field& ending : line["endings"].items()) {
    problem.choices.push_back(without_markers(ending.text()));
  }
  problem.right_choice = line["label"].required().count().value_or(0);
  if (problem.right_choice >= problem.choices.size()) line["label"].reject("names no ending");
  return problem;
}

}  // namespace

Eval read_hellaswag(const std::filesystem::path& file, const EvalOptions& options) {
  return {"hellaswag",
          read_json_problems(file, options.limit, read_problem),
          {kAccuracy, kAccuracyByLength}};
}

}  // namespace spillway::quality
