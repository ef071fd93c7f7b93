#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "base/file.h"
#include "base/function_ref.h"
#include "base/json.h"

namespace spillway::batch {

// A job's output, which is its own record of how far it got. Beside it, OUT.job holds a hash of
// each setting, so that no other job's results are added to it.
class ResultFile {
 public:
  // In tokens. A job keeps to it, so that what is too long does not change with the budget.
  struct Room {
    size_t context = 0;
    size_t longest = 0;  // that any item's sequence reaches within that
  };

  // `settings` is an object whose keys name them for the user. Throws Error, and changes nothing,
  // if the file is another job's or another process is writing to it.
  ResultFile(std::filesystem::path path, const Json& settings);

  const std::filesystem::path& path() const { return path_; }
  std::time_t started() const { return started_; }
  // Nothing for a file with no results, which must be begun.
  std::optional<Room> room() const { return room_; }
  void begin(Room room);

  // Passes each whole line to `visit`, and then drops a last one that was cut short.
  void recover(FunctionRef<void(std::string_view line)> visit);
  // If it throws, the file is as it was.
  void append(std::string_view lines);
  // Returns once what was appended would outlast a loss of power.
  void sync();

 private:
  std::filesystem::path job_path() const;
  void check_same_job();

  std::filesystem::path path_;
  Json hashes_;
  Descriptor file_;
  std::optional<Room> room_;
  std::time_t started_ = std::time(nullptr);
  uint64_t size_ = 0;
  bool is_synced_ = true;
};

}  // namespace spillway::batch
