#include "server/failure.h"

#include <string>
#include <string_view>
#include <utility>

#include "checkpoint/checkpoint.h"

namespace spillway::server {
namespace {

// An error about a file starts with its path.
std::string without_folders(std::string_view message, const std::filesystem::path& model) {
  std::error_code gone;
  const bool is_file =
      std::filesystem::is_regular_file(model, gone) || model.extension() == ".gguf";
  // The parts of a split GGUF lie beside the first.
  const std::filesystem::path folder = is_file ? model.parent_path() : model;
  if (folder.empty()) return std::string(message);
  for (const std::string& start : {(folder / "").string(), folder.string() + ": "}) {
    if (message.starts_with(start)) return std::string(message.substr(start.size()));
  }
  return std::string(message);
}

template <typename Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

}  // namespace

api::Failure to_failure(const std::exception& error, const std::filesystem::path& model) {
  std::string message = without_folders(error.what(), model);
  if (is<PromptTooLong>(error)) return {400, std::move(message), api::Failure::kOverflow, false};
  if (is<BadRequest>(error)) return {400, std::move(message)};
  if (is<SchemaViolation>(error)) return {422, std::move(message), "schema_violation"};
  if (is<ModelChanged>(error)) return {500, std::move(message), "model_changed", false};
  if (is<Busy>(error)) return {503, std::move(message), {}, false};
  return {500, std::move(message)};
}

}  // namespace spillway::server
