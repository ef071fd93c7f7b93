#pragma once

#include <cstddef>
#include <optional>

#include "batch/answerer.h"
#include "batch/input_scan.h"
#include "batch/job_spec.h"
#include "batch/labeller.h"
#include "batch/ordered_results.h"
#include "batch/result_file.h"
#include "chat/chat_model.h"
#include "engine/offline/offline_worker.h"

namespace spillway::batch {

// Reads all of a job's input. Throws Error if no job could be made of it.
InputScan scan(const JobSpec& spec);
// Throws Error for a template or a schema that would only give each item an error line.
void check_instructions(const JobSpec& spec, const InputScan& scan, const ChatModel& model);

// One shard of a job, from wherever an earlier run left it.
class ShardJob {
 public:
  // Throws Error if the output is another job's. All but `options` must outlive it.
  ShardJob(const JobSpec& spec, const InputScan& scan, const Checkpoint& checkpoint,
           ChatModel& model, EngineOptions options);

  // Includes the lines of earlier runs.
  const Tally& written() const { return ordered_.written(); }

  // Fits the memory to the items. `limit` is the most tokens that the model and --context allow.
  Setup set_up(size_t limit);
  // Returns only if the output then has the result of every item of the input as it then is.
  // `on_progress` counts from the shard's first item.
  OfflineWorker::Totals run(Engine& engine, const OfflineWorker::OnProgress& on_progress);

 private:
  size_t measure_longest(size_t context) const;
  template <typename Work>
  std::optional<Work> next_work(const auto& maker);

  const InputScan& scan_;
  const Checkpoint& checkpoint_;
  EngineOptions options_;
  Terms terms_;
  CallMemory no_calls_;
  Preprocessor preprocessor_;
  Answerer answerer_;
  std::optional<Labeller> labeller_;
  ResultFile file_;
  OrderedResults ordered_;
  size_t refused_ = 0;  // items of this run that never reached the model
};

}  // namespace spillway::batch
