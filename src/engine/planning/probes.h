#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "base/mapping.h"
#include "device/accelerator.h"
#include "engine/planning/setup.h"
#include "experts/catalog.h"
#include "experts/miss_splitter.h"

// Small pieces of work to time. Each takes no more than the `room` that it is given.
namespace spillway {

// The most that a probe walks through. It is well beyond most caches.
inline constexpr uint64_t kProbeBytes = 256 * kMiB;

// For each of two probes, while the model is not loaded.
inline uint64_t probe_room(const BudgetSplit& plan) { return (plan.weights + plan.shared) / 2; }

// Does a little work, and returns how much.
using TimedWork = FunctionRef<uint64_t()>;

// Repeats it for some hundredths of a second. If it is a GPU's, that is waited for.
double rate_of(TimedWork work, Accelerator* gpu = nullptr);

// Plain copies of one size from RAM to a GPU.
class LinkProbe {
 public:
  struct Together {
    double link = 0;
    double cpu = 0;
  };

  LinkProbe(Accelerator& gpu, size_t piece_bytes, uint64_t room);

  double rate_alone();
  Together rates_beside(TimedWork cpu_work);

 private:
  uint64_t send();

  Accelerator& gpu_;
  size_t piece_bytes_;
  size_t pieces_;
  size_t next_ = 0;
  Mapping from_;
  std::unique_ptr<Pin> pin_;
  std::unique_ptr<Buffer> to_;
};

// A device's kernel on copies of a random matrix, which is stored as `like` is.
class MatrixProbe {
 public:
  MatrixProbe(Device& device, const MatrixFormat& like, uint64_t room);

  // Each takes the next copy. The first returns its bytes, and the second the operations.
  uint64_t run_one_row();
  uint64_t run_many_rows();

 private:
  void run(size_t rows);

  Device& device_;
  MatrixFormat format_;
  std::unique_ptr<Buffer> memory_;
  std::unique_ptr<Buffer> activations_;
  Rows x_;
  Rows out_;
  std::vector<Matrix> copies_;
  size_t next_ = 0;
};

// A device's kernels on copies of a real expert, enough of them to overflow its caches.
class ExpertProbe {
 public:
  static constexpr size_t kManyRows = MissCosts::kManyRows;

  ExpertProbe(Device& device, const ExpertCatalog& catalog, size_t size_class, uint64_t room);

  // Computes the next few for this many rows each, and returns their bytes.
  uint64_t run(size_t rows);

 private:
  Device& device_;
  uint64_t expert_bytes_;
  std::unique_ptr<Buffer> memory_;
  std::unique_ptr<Buffer> activations_;
  Rows rows_;  // the inputs, then each job's results
  std::vector<ExpertWeights> experts_;
  std::vector<Route> routes_;
  size_t next_ = 0;
};

}  // namespace spillway
