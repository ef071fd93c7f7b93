#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/progress.h"
#include "base/stopwatch.h"
#include "checkpoint/hub/hub.h"

namespace spillway::cli {

// A line on stderr that follows a job. It appears on a terminal once the job has lasted a moment,
// and leaves nothing behind. Elsewhere, a job of items logs a line now and then.
class ProgressBar {
 public:
  enum class Unit : uint8_t { kBytes, kTokens, kPercent, kItems };

  ProgressBar(std::string label, Unit unit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(double done, double total);
  // These call update().
  Progress callback();
  DownloadProgress download_callback();
  void clear();

 private:
  struct Sample {
    double seconds = 0;
    double done = 0;
  };

  void draw(double share, const std::string& figures);
  std::string amount(double value) const;
  std::string pace(Sample now, double total) const;

  std::string label_;
  Unit unit_;
  bool redraws_;
  bool visible_ = false;
  Stopwatch clock_;
  double next_draw_ = 0.5;             // in seconds; a quicker job shows nothing
  std::optional<Sample> first_drawn_;  // a resumed job jumps at its start, which is not speed
};

}  // namespace spillway::cli
