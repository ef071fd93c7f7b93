// The AI2 Reasoning Challenge (Clark et al., 2018), Easy or Challenge.

#include <fmt/format.h>

#include <algorithm>

#include "bench/quality/json_problems.h"

namespace spillway::quality {
namespace {

Problem read_problem(const api::Field& line) {
  const api::Field question = line["question"].required();
  Problem problem{.question = fmt::format("Question: {}\nAnswer:", question["stem"].text())};
  const std::vector<api::Field> choices = question["choices"].items();
  for (const api::Field& choice : choices) problem.choices.push_back(choice["text"].take_text());
  const auto right = std::ranges::find(choices, line["answerKey"].text(),
                                       [](const auto& choice) { return choice["label"].text(); });
  if (right == choices.end()) line["answerKey"].reject("is not the label of a choice");
  problem.right_choice = right - choices.begin();
  return problem;
}

}  // namespace

Eval read_arc(const std::filesystem::path& file, const EvalOptions& options) {
  return {
      "arc", read_json_problems(file, options.limit, read_problem), {kAccuracy, kAccuracyByLength}};
}

}  // namespace spillway::quality
