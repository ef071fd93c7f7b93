#include "batch/result.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "api/json_text.h"

namespace spillway::batch {

Tally Tally::of(const Json& result) {
  const Json coverage = result.value("coverage", Json());
  return {1, result.value("error", Json()).is_null() ? 0U : 1U,
          coverage.is_number() && coverage < kLowCoverage ? 1U : 0U};
}

Tally& Tally::operator+=(const Tally& other) {
  lines += other.lines;
  errors += other.errors;
  low_coverage += other.low_coverage;
  return *this;
}

Result Result::of(Json head, const Json& members) {
  head.update(members);
  return {api::dump(head) + '\n', Tally::of(head)};
}

Result Result::error(Json head, std::string_view code, std::string_view message) {
  if (head.contains("custom_id")) head["response"] = nullptr;
  return of(std::move(head), {{"error", {{"code", code}, {"message", message}}}});
}

}  // namespace spillway::batch
