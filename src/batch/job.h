#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "batch/answerer.h"
#include "batch/instructions.h"
#include "batch/items.h"
#include "batch/labeller.h"
#include "batch/ledger.h"
#include "batch/result_file.h"
#include "chat/chat_model.h"
#include "engine/bulk/worker.h"

namespace spillway::batch {

struct Order {
  Input input;
  Instructions instructions;
  std::filesystem::path output;
};

// Reads all of an order's input. Throws Error if no job could be made of it.
Survey survey(const Order& order);

// One shard of an order, from wherever an earlier run left it.
class Job {
 public:
  // Makes every check that needs no weights. The arguments must outlive it.
  Job(const Order& order, const Survey& survey, const Checkpoint& checkpoint, ChatModel& model,
      const EngineOptions& options);

  size_t written() const { return ledger_.written(); }
  size_t errors() const { return ledger_.errors(); }

  // Fits an engine's memory to the job. `context` is the most that the model allows.
  void adapt(EngineOptions& options, size_t context) const;
  // `on_progress` counts from the shard's first item.
  BulkWorker::Totals run(Engine& engine, const BulkWorker::OnProgress& on_progress);

 private:
  template <typename Work>
  std::optional<Work> next_work(const auto& maker, size_t context);

  const Order& order_;
  const Survey& survey_;
  CallMemory no_calls_;
  Preparer preparer_;
  Answerer answerer_;
  std::optional<Labeller> labeller_;
  Items items_;
  ResultFile file_;
  Ledger ledger_;
  size_t refused_ = 0;  // items of this run that never reached the model
};

}  // namespace spillway::batch
