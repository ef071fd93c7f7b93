#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/json.h"
#include "bench/quality/exam.h"

namespace spillway::quality {

// An exam's scores, and what came of each problem.
Json mark(const Exam& exam, std::span<const Attempt> attempts);

// A report that `bench quality --json` printed earlier.
class Baseline {
 public:
  // Throws Error unless it has the same problems, in the same words, for each of `exams`.
  Baseline(const std::string& path, std::span<const Exam> exams);

  // Adds the change since then to each score in what mark() gave.
  void compare(const Exam& exam, Json& marked) const;

 private:
  std::shared_ptr<const Json> report_;
};

}  // namespace spillway::quality
