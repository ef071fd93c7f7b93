#include "bench/quality/json_problems.h"

#include "batch/input/records.h"
#include "chat/chat_request.h"

namespace spillway::quality {

std::vector<Problem> read_json_problems(const std::filesystem::path& file, size_t limit,
                                        Problem (*read)(const api::Field&)) {
  const auto records = batch::open_json_lines(file);
  std::vector<Problem> problems;
  while (problems.size() < limit) {
    std::optional<batch::Record> record = records->next();
    if (!record) break;
    try {
      if (record->problem.empty()) problems.push_back(read(api::Field(record->fields)));
    } catch (const BadRequest& error) {
      record->problem = fmt::format("{}: {}", record->place, error.what());
    }
    if (!record->problem.empty()) {
      throw Error("{}: {}; give the benchmark's file as published", file.string(), record->problem);
    }
    problems.back().id = std::to_string(problems.size());
  }
  return problems;
}

}  // namespace spillway::quality
