#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/memory/budgets.h"
#include "engine/request.h"
#include "engine/scheduling/work_stats.h"
#include "engine/speculation/draft_stats.h"
#include "experts/expert_map.h"
#include "experts/expert_stats.h"

namespace spillway {

struct SchedulerStatus {
  std::string devices;
  size_t context = 0;
  MemoryUse ram;
  std::optional<MemoryUse> vram;
  uint64_t expert_bytes = 0;  // of all of them, on disk
  ExpertStats experts;
  std::shared_ptr<const ExpertMap> expert_map;
  WorkStats work;
  DraftStats drafts;
  bool has_draft_head = false;

  size_t waiting = 0;  // requests
  size_t running = 0;
  size_t paused = 0;  // prefills whose client left, kept for its retry

  size_t snapshots = 0;  // of the prefix cache, in memory
  size_t saved_snapshots = 0;
  uint64_t saved_bytes = 0;

  // State that nothing accounts for, and expert slots that are still leased. They are counted when
  // the scheduler is idle, and anything but 0 is a bug.
  uint64_t leaked_bytes = 0;
  size_t leaked_slots = 0;
};

// What the chat layer and the server need of the engine. Any thread may call it.
class SchedulerInterface {
 public:
  virtual ~SchedulerInterface() = default;

  // The most tokens that a request may reach. It follows the budgets.
  virtual size_t context() const = 0;
  // Returns at once.
  virtual void submit(std::shared_ptr<Request> request) = 0;
  // Throws the Error with which every request would fail, if there is one.
  virtual void check_health() const {}
  // As of a moment ago.
  virtual SchedulerStatus status() const = 0;
  // Returns once the budgets hold. Throws Error, and changes nothing, if one is beyond the machine,
  // or too small for the longest answer that a present request may give.
  virtual void set_budgets(const Budgets& budgets) = 0;
};

}  // namespace spillway
