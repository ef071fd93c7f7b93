// MMLU (Hendrycks et al., 2021): test/SUBJECT_test.csv, with examples in dev/SUBJECT_dev.csv.

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "batch/input/csv_rows.h"
#include "bench/quality/eval.h"
#include "text/tokenizer/unicode.h"

namespace spillway::quality {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = "_test.csv";

std::vector<Problem> read_problems(const fs::path& file, size_t limit) {
  const std::vector<std::string> letters{"A", "B", "C", "D"};
  batch::CsvRows rows(file, ',');
  std::vector<Problem> problems;
  while (problems.size() < limit) {
    const std::optional<batch::CsvRows::Row> row = rows.next();
    if (!row) break;
    const std::vector<std::string>& cells = row->cells;
    const auto right = std::ranges::find(letters, cells.size() == 6 ? trim(cells[5]) : "");
    if (right == letters.end()) {
      throw Error("{}: line {} {}", file.string(), row->line,
                  row->problem.empty() ? "is not a question, four choices and a letter, with "
                                         "commas between; give the benchmark's file as published"
                                       : row->problem);
    }
    problems.push_back(
        {.question = fmt::format("{}\nA. {}\nB. {}\nC. {}\nD. {}\nAnswer:", trim(cells[0]),
                                 cells[1], cells[2], cells[3], cells[4]),
         .choices = letters,
         .right_choice = static_cast<size_t>(right - letters.begin())});
  }
  return problems;
}

std::set<std::string> list_subjects(const fs::path& folder) {
  std::set<std::string> subjects;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder / "test", absent)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(kEnding) && !name.starts_with('.')) {
      subjects.insert(name.substr(0, name.size() - kEnding.size()));
    }
  }
  if (subjects.empty()) {
    throw Error("{}: has no test/SUBJECT{}; give MMLU's data folder", folder.string(), kEnding);
  }
  return subjects;
}

std::string write_preamble(const fs::path& folder, std::string subject, size_t shots) {
  const fs::path file = folder / "dev" / (subject + "_dev.csv");
  std::ranges::replace(subject, '_', ' ');
  std::string text = fmt::format(
      "The following are multiple choice questions (with answers) about {}.\n\n", subject);
  if (shots == 0) return text;
  const std::vector<Problem> examples = read_problems(file, shots);
  if (examples.size() < shots) {
    throw Error("{}: has only {} examples; lower --shots", file.string(), examples.size());
  }
  for (const Problem& example : examples) {
    text += fmt::format("{} {}\n\n", example.question, example.choices[example.right_choice]);
  }
  return text;
}

}  // namespace

Eval read_mmlu(const fs::path& folder, const EvalOptions& options) {
  Eval eval{.name = "mmlu", .metrics = {kAccuracy}};
  for (const std::string& subject : list_subjects(folder)) {
    const auto preamble =
        std::make_shared<std::string>(write_preamble(folder, subject, options.shots));
    const fs::path file = folder / "test" / fmt::format("{}{}", subject, kEnding);
    size_t number = 0;
    for (Problem& problem : read_problems(file, options.limit)) {
      problem.id = fmt::format("{}/{}", subject, ++number);
      problem.preamble = preamble;
      eval.problems.push_back(std::move(problem));
    }
  }
  return eval;
}

}  // namespace spillway::quality
