#include "batch/result.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "server/api/json_text.h"

namespace spillway::batch {

Result Result::of(Json head, const Json& members) {
  head.update(members);
  return {server::dump(head) + '\n', !head.value("error", Json()).is_null()};
}

Result Result::error(Json head, std::string_view code, std::string_view message) {
  if (head.contains("custom_id")) head["response"] = nullptr;
  return of(std::move(head), {{"error", {{"code", code}, {"message", message}}}});
}

}  // namespace spillway::batch
