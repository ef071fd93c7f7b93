#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/json.h"
#include "bench/quality/eval.h"

namespace spillway::quality {

// An eval's scores, and what came of each problem.
Json mark(const Eval& eval, std::span<const Attempt> attempts);

// A report that `bench quality --json` printed earlier.
class Baseline {
 public:
  // Throws Error unless it has the same problems, in the same words, for each of `evals`.
  Baseline(const std::string& path, std::span<const Eval> evals);

  // Adds the change since then to each score in what mark() gave.
  void compare(const Eval& eval, Json& marked) const;

 private:
  std::shared_ptr<const Json> report_;
};

}  // namespace spillway::quality
