#include "bench/quality/eval.h"

#include <algorithm>
#include <utility>

#include "text/jinja/unicode.h"

namespace spillway::quality {

bool is_likeliest(const Problem& problem, const Attempt& attempt) {
  const std::vector<double>& scores = attempt.log_likelihoods;
  return std::cmp_equal(std::ranges::max_element(scores) - scores.begin(), problem.right_choice);
}

bool is_likeliest_by_length(const Problem& problem, const Attempt& attempt) {
  Attempt scaled = attempt;
  for (size_t i = 0; i < problem.choices.size(); ++i) {
    scaled.log_likelihoods[i] /= static_cast<double>(jinja::count_characters(problem.choices[i]));
  }
  return is_likeliest(problem, scaled);
}

}  // namespace spillway::quality
