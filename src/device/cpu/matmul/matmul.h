#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "base/thread_pool.h"
#include "device/cpu/instruction_set.h"
#include "device/cpu/matmul/kernel.h"
#include "device/operands.h"

namespace spillway::cpu {

// Less than this takes no longer than handing it to another thread.
inline constexpr size_t kFloatsPerTask = 8192;

// Collects matrix products and shares them out over the threads together, so that many small ones
// cost one wait, and those with a common input prepare it once.
class Matmul {
 public:
  static constexpr size_t kInputBytes = 4 * kMiB;

  struct Input {
    Rows x;
    const Route* picks = nullptr;  // if set, token i is x's row picks[i].row
    // If there are any, x's rows go through swiglu() first, in place. This allows one projection.
    Rows gates;
    float limit = kNoLimit;
  };

  Matmul(ThreadPool& pool, bool reference, const InstructionSet& instructions);

  // The outputs are complete, and the arguments free to go, only after finish().
  void add(const Input& input, std::span<const Projection> projections) {
    add_part(input, projections, 0, 1);
  }
  // As Device::grouped_linear.
  void add_groups(Rows x, const Matrix& weights, size_t groups, Rows out);
  void finish();

 private:
  struct Preparation {
    float* x;
    const float* gates;
    float limit;
    size_t width;
    InputForm form;
    uint8_t* out;
  };

  struct Product {
    MatmulTask all_rows;
    void (*multiply)(const MatmulTask&);
    size_t task_rows;
    size_t end_task;  // counts the tasks of the products before it too
  };

  // Only one of `parts` equal runs of each matrix's rows.
  void add_part(const Input& input, std::span<const Projection> projections, size_t part,
                size_t parts);
  void add_tokens(const Input& input, size_t first, size_t count,
                  std::span<const Projection> projections, size_t part, size_t parts);
  const uint8_t* const* reserve_inputs(const Input& input, size_t first, size_t count,
                                       const InputForm& form);
  const MatmulKernel& kernel_of(const Projection& projection) const;

  ThreadPool& pool_;
  std::array<MatmulKernel, kEncodingCount> fast_kernels_{};
  std::array<MatmulKernel, kEncodingCount> precise_kernels_{};
  Mapping inputs_;
  size_t inputs_used_ = 0;
  size_t floats_to_prepare_ = 0;
  std::vector<Preparation> preparations_;
  std::vector<Product> products_;
  std::vector<const uint8_t*> token_inputs_;  // products point into it, so it must not grow
  // A row that several experts pick is prepared once.
  struct {
    const float* x = nullptr;
    InputForm form;
    std::vector<const uint8_t*> rows;
  } picked_;
};

}  // namespace spillway::cpu
