#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "base/function_ref.h"
#include "pack/block_cache.h"
#include "pack/contents.h"
#include "pack/output.h"
#include "pack/source.h"

namespace spillway::pack {

// Threads that each take a unit, read it, convert it and write it, going through the source's
// files from start to end.
class WorkerPool {
 public:
  WorkerPool(const Source& source, const Contents& contents, const Output& output,
             std::vector<size_t> units, size_t threads);

  // Records units as they are finished. `report` is told the bytes written so far, and may throw.
  void run(FunctionRef<void(uint64_t written)> report);

 private:
  void work();
  void record_finished();

  const Contents& contents_;
  const Output& output_;
  std::vector<size_t> units_;
  size_t threads_;
  BlockCache cache_;
  std::atomic<size_t> next_ = 0;
  std::atomic<uint64_t> written_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::vector<size_t> finished_;  // and not yet recorded
};

}  // namespace spillway::pack
