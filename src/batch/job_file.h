#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/json.h"
#include "batch/output_file.h"
#include "engine/planning/memory_plan.h"

// OUT.job: one JSON object, with the terms of a job and then a checksum of each of its lines.
namespace spillway::batch {

// What a job's first run settled on, and later ones keep to.
struct Terms {
  std::time_t started = 0;
  int64_t utc_offset = 0;  // of the local time then, in seconds
  // In tokens, so that what is too long does not change with the budget.
  size_t context = 0;
  size_t longest = 0;  // that any item's sequence reaches within the context
  ProcessSize process;
};

class JobReader {
 public:
  // Nothing if the file is absent, damaged or of a later version.
  static std::optional<JobReader> open(const std::filesystem::path& path);

  // Such a file gives only its settings.
  bool is_version_1() const { return is_version_1_; }
  const Terms& terms() const { return terms_; }
  const Json& settings() const { return settings_; }
  // Whether that is the next checksum.
  bool next_is(uint64_t checksum);

 private:
  std::ifstream file_;
  bool is_version_1_ = false;
  Terms terms_;
  Json settings_;
};

// Writes a new file, which takes the place of any old one at the first sync. Failures throw Error.
class JobWriter {
 public:
  JobWriter(std::filesystem::path path, const Terms& terms, const Json& settings);
  JobWriter(const JobWriter&) = delete;
  JobWriter& operator=(const JobWriter&) = delete;
  ~JobWriter();

  void add(uint64_t checksum);
  // Returns once the checksums would outlast a loss of power.
  void sync();
  // Whether it seems to be as the last sync left it.
  bool is_untouched() const { return file_.is_in_place() && file_.has_its_date(); }

 private:
  void flush();

  std::filesystem::path path_;
  OutputFile file_;
  std::string unwritten_;
};

}  // namespace spillway::batch
