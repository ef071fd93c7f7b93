#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Benchmarks, read from their makers' files. Prompts and marking follow EleutherAI's
// lm-evaluation-harness, so that scores can be compared with its.
namespace spillway::quality {

struct Problem {
  std::string id;
  std::shared_ptr<const std::string> preamble;  // that others have too; may be null
  std::string question;

  // Either choices, one of which is right, or an answer to be written.
  std::vector<std::string> choices;
  size_t right_choice = 0;
  std::string answer;

  std::string prompt() const { return preamble ? *preamble + question : question; }
};

// What the model made of a problem.
struct Attempt {
  std::vector<double> log_likelihoods;  // of the choices
  std::string text;                     // or what it wrote
};

struct Metric {
  std::string_view name;
  bool (*is_right)(const Problem&, const Attempt&);
};

struct Eval {
  std::string_view name;
  std::vector<Problem> problems;
  std::vector<Metric> metrics;
  // For answers that are written.
  std::vector<std::string> stop;
  size_t max_tokens = 0;
};

struct EvalOptions {
  size_t limit = std::numeric_limits<int32_t>::max();  // of problems from each file
  size_t shots = 5;                                    // solved examples, in MMLU and GSM8K
  std::optional<std::filesystem::path> gsm8k_examples;
};

// These throw Error, naming the file and the line.
Eval read_mmlu(const std::filesystem::path& folder, const EvalOptions& options);
Eval read_hellaswag(const std::filesystem::path& file, const EvalOptions& options);
Eval read_arc(const std::filesystem::path& file, const EvalOptions& options);
Eval read_gsm8k(const std::filesystem::path& file, const EvalOptions& options);

// Whether the right choice is the likeliest; and the likeliest for each of its characters.
bool is_likeliest(const Problem& problem, const Attempt& attempt);
bool is_likeliest_by_length(const Problem& problem, const Attempt& attempt);

inline constexpr Metric kAccuracy{"acc", is_likeliest};
inline constexpr Metric kAccuracyByLength{"acc_norm", is_likeliest_by_length};

}  // namespace spillway::quality
