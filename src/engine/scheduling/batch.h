#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/engine.h"
#include "engine/memory/kv_cache_manager.h"
#include "engine/scheduling/batch_entry.h"
#include "engine/scheduling/routing_recorder.h"
#include "engine/scheduling/work_stats.h"
#include "engine/speculation/drafter.h"

namespace spillway {

// The requests that share one forward pass, and all that lasts only as long as it does.
class Batch {
 public:
  struct Context {
    Engine& engine;
    KvCacheManager& kv_cache;
    Drafter& drafter;
    WorkStats& work;
    RoutingRecorder* recorder;  // may be null
  };

  explicit Batch(const Context& context) : context_(context) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  // The request must have reserved room for these rows.
  void add(ScheduledRequest& request, size_t rows);
  std::span<const BatchEntry> entries() const { return entries_; }
  size_t rows() const { return rows_; }

  // The first call begins the forward pass, and each later one runs a block of it. The last one
  // delivers the logits and updates the requests.
  void advance();
  bool done() const { return pass_ && pass_->done(); }
  double progress() const { return progress_; }

 private:
  void begin();
  void finish();
  void report_progress(double progress);
  void count_decode();

  Context context_;
  std::vector<BatchEntry> entries_;
  size_t rows_ = 0;
  size_t prompt_rows_ = 0;

  std::vector<BatchItem> items_;
  ForwardBatch input_;
  std::optional<ForwardPass> pass_;
  double progress_ = 0;
  Stopwatch running_;
  double sampling_seconds_ = 0;
  ExpertStats experts_before_;
};

}  // namespace spillway
