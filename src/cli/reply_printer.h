#pragma once

#include <cstdint>
#include <string>

#include "chat/generate.h"
#include "cli/progress_bar.h"
#include "engine/speculation/draft_stats.h"
#include "experts/expert_stats.h"

namespace spillway::cli {

// Shows one reply as it comes: the prefill's progress and the reasoning on stderr, the answer on
// stdout.
class ReplyPrinter {
 public:
  ReplyPrinter() = default;
  ReplyPrinter(const ReplyPrinter&) = delete;
  ReplyPrinter& operator=(const ReplyPrinter&) = delete;
  // If the reply failed half-way, leaves the error a line of its own.
  ~ReplyPrinter();

  Observer observer();
  // Ends the answer's last line.
  void finish();

 private:
  void show(const Event& event);
  void end_reasoning();

  ProgressBar prefill_{"Reading", ProgressBar::Unit::kTokens};
  bool in_reasoning_ = false;
  bool line_open_ = false;
};

// The closing line: why the reply was cut short if it was, and how fast it came.
std::string summarize(const Reply& reply, const ExpertStats& experts, const DraftStats& drafts);

}  // namespace spillway::cli
