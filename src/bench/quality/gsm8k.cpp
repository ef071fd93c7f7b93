// GSM8K (Cobbe et al., 2021). A solution ends with "#### " and its number.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "bench/quality/json_problems.h"

namespace spillway::quality {
namespace {

constexpr std::string_view kMarker = "#### ";
constexpr std::string_view kInNumber = "0123456789.,";
constexpr std::string_view kInAmount = "0123456789.,$";
constexpr size_t kMaxTokens = 256;

std::string plain_number(std::string_view spelt) {
  std::string number(spelt);
  std::erase_if(number, [](char c) { return c == ',' || c == '$'; });
  if (number.ends_with('.')) number.pop_back();
  return number;
}

std::string right_number(const Problem& problem) {
  return plain_number(problem.answer.substr(problem.answer.rfind(kMarker) + kMarker.size()));
}

// With its sign. Empty if `text` does not begin with one.
std::string_view leading_number(std::string_view text, std::string_view characters) {
  const size_t sign = text.starts_with('-') ? 1 : 0;
  const size_t end = std::min(text.find_first_not_of(characters, sign), text.size());
  return text.substr(0, end > sign ? end : 0);
}

bool marks_right_number(const Problem& problem, const Attempt& attempt) {
  for (std::string_view rest = attempt.text; !rest.empty(); rest.remove_prefix(1)) {
    if (!rest.starts_with(kMarker)) continue;
    const std::string_view number = leading_number(rest.substr(kMarker.size()), kInNumber);
    if (!number.empty()) return plain_number(number) == right_number(problem);
  }
  return false;
}

bool ends_with_right_number(const Problem& problem, const Attempt& attempt) {
  std::string_view last;
  for (std::string_view rest = attempt.text; !rest.empty();) {
    const std::string_view number = leading_number(rest, kInAmount);
    const std::string_view digits = number.substr(number.starts_with('-') ? 1 : 0);
    if (digits.size() > 1 || digits.find_first_not_of(".,$") == 0) last = number;
    rest.remove_prefix(std::max<size_t>(number.size(), 1));
  }
  return plain_number(last) == right_number(problem);
}

Problem read_problem(const api::Field& line) {
  if (line["answer"].text().find(kMarker) == std::string_view::npos) {
    line["answer"].reject("has no number after ####");
  }
  return {.question = fmt::format("Question: {}\nAnswer:", line["question"].text()),
          .answer = line["answer"].take_text()};
}

}  // namespace

Eval read_gsm8k(const std::filesystem::path& file, const EvalOptions& options) {
  const std::filesystem::path examples_file = options.gsm8k_examples.value_or(file);
  const auto examples = read_json_problems(examples_file, options.shots, read_problem);
  if (examples.size() < options.shots) {
    throw Error("{}: has only {} examples; lower --shots", examples_file.string(), examples.size());
  }
  const auto preamble = std::make_shared<std::string>();
  for (const Problem& example : examples) {
    *preamble += fmt::format("{} {}\n\n", example.question, example.answer);
  }

  // Those that were shown with their answers are not asked.
  const size_t shown = options.gsm8k_examples ? 0 : options.shots;
  auto problems = read_json_problems(file, shown + options.limit, read_problem);
  problems.erase(problems.begin(), problems.begin() + static_cast<ptrdiff_t>(shown));
  for (Problem& problem : problems) problem.preamble = preamble;
  return {"gsm8k",
          std::move(problems),
          {{"strict-match", marks_right_number}, {"flexible-extract", ends_with_right_number}},
          {"Question:", "</s>", "<|im_end|>"},
          kMaxTokens};
}

}  // namespace spillway::quality
