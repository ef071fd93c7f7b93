#include "device/cpu/matmul/matmul.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "device/cpu/gate.h"

namespace spillway::cpu {
namespace {

constexpr size_t kMaxTokenInputs = 4096;
constexpr size_t kMaxProducts = 512;
// Fewer tokens than this spend more on unpacking the weights than another thread saves.
constexpr size_t kLeastTaskTokens = 12;

// An odd number of cache lines, or rows would compete for the same sets of the L1 cache.
size_t input_stride(InputForm::Type type, size_t width) {
  return (ceil_div(input_bytes(type, width), size_t{64}) | 1) * 64;
}

}  // namespace

Matmul::Matmul(ThreadPool& pool, bool reference, const InstructionSet& instructions)
    : pool_(pool), inputs_(kInputBytes) {
  for (size_t i = 0; i < kEncodingCount; ++i) {
    const MatmulKernels kernels = visit_weight_encoding(
        static_cast<Encoding>(i), [](auto format) { return kernels_for(format); });
    fast_kernels_[i] = instructions.extended ? kernels.extended : kernels.plain;
    const bool is_precise = fast_kernels_[i].form == kernels.precise.form;
    precise_kernels_[i] = is_precise ? fast_kernels_[i] : kernels.precise;
    if (!reference) continue;
    if (kernels.precise.form.type != InputForm::kFloat32) precise_kernels_[i] = reference_kernel();
    fast_kernels_[i] = precise_kernels_[i];
  }
  preparations_.reserve(kMaxTokenInputs);
  token_inputs_.reserve(kMaxTokenInputs);
  products_.reserve(kMaxProducts);
}

const MatmulKernel& Matmul::kernel_of(const Projection& projection) const {
  const auto& kernels =
      projection.precise || projection.makes_logits ? precise_kernels_ : fast_kernels_;
  return kernels[static_cast<size_t>(projection.weights->format.encoding)];
}

void Matmul::add_groups(Rows x, const Matrix& weights, size_t groups, Rows out) {
  const size_t gap = out.width / groups - weights.format.rows / groups;
  for (size_t group = 0; group < groups; ++group) {
    const Rows input = x.columns(group * (x.width / groups), weights.format.cols);
    add_part({input}, {{{&weights, out.columns(group * gap, weights.format.rows)}}}, group, groups);
  }
}

void Matmul::add_part(const Input& input, std::span<const Projection> projections, size_t part,
                      size_t parts) {
  const size_t tokens = projections.front().out.count;
  require(input.gates.count == 0 || projections.size() == 1, "linear: an input is gated twice");
  size_t stride = 0;
  size_t row_units = 0;
  for (const Projection& projection : projections) {
    stride = std::max(stride, input_stride(kernel_of(projection).form.type, input.x.width));
    row_units += ceil_div(projection.out.width, kTaskRowUnit);
  }
  require(stride <= kInputBytes, "linear: the input is too wide");
  // Equal pieces, because a short last one would unpack the weights for few tokens.
  const size_t pieces =
      std::max(ceil_div(tokens, std::min(kInputBytes / stride, kMaxTaskTokens)),
               std::min(ceil_div(pool_.threads(), row_units), tokens / kLeastTaskTokens));
  for (size_t piece = 0; piece < pieces; ++piece) {
    const size_t first = tokens * piece / pieces;
    add_tokens(input, first, tokens * (piece + 1) / pieces - first, projections, part, parts);
  }
}

void Matmul::add_tokens(const Input& input, size_t first, size_t count,
                        std::span<const Projection> projections, size_t part, size_t parts) {
  const uint8_t* const* prepared = nullptr;
  InputForm form{};
  for (const Projection& projection : projections) {
    const MatrixFormat& format = projection.weights->format;
    require(format.cols == input.x.width && format.rows == projection.out.width,
            "linear: wrong shape");
    const MatmulKernel& kernel = kernel_of(projection);
    if (products_.size() == kMaxProducts) finish();
    if (!prepared || products_.empty() || kernel.form != form) {
      form = kernel.form;
      prepared = reserve_inputs(input, first, count, form);
    }
    const size_t rows = format.rows / parts;
    const bool is_short = rows < 4 * kTaskRowUnit * pool_.threads();
    const size_t task_rows = count > 1 ? kTaskRowUnit : (is_short ? 1 : 4) * kTaskRowUnit / 2;
    const size_t earlier_tasks = products_.empty() ? 0 : products_.back().end_task;
    products_.push_back({
        {projection.weights, part * rows, (part + 1) * rows, prepared,
         projection.out.slice(first, count)},
        kernel.multiply,
        task_rows,
        earlier_tasks + ceil_div(rows, task_rows),
    });
  }
}

const uint8_t* const* Matmul::reserve_inputs(const Input& input, size_t first, size_t count,
                                             const InputForm& form) {
  const size_t stride = input_stride(form.type, input.x.width);
  if (inputs_used_ + count * stride > kInputBytes ||
      token_inputs_.size() + count > kMaxTokenInputs) {
    finish();
  }
  if (input.picks && (picked_.x != input.x.data || picked_.form != form)) {
    picked_.x = input.x.data;
    picked_.form = form;
    picked_.rows.assign(input.x.count, nullptr);
  }
  const auto prepare = [&](size_t row) {
    uint8_t* out = inputs_.data() + std::exchange(inputs_used_, inputs_used_ + stride);
    const float* gates = input.gates.count > 0 ? input.gates.row(row) : nullptr;
    preparations_.push_back({input.x.row(row), gates, input.limit, input.x.width, form, out});
    floats_to_prepare_ += input.x.width;
    return out;
  };
  for (size_t token = first; token < first + count; ++token) {
    if (input.picks) {
      const uint8_t*& picked = picked_.rows[input.picks[token].row];
      if (!picked) picked = prepare(input.picks[token].row);
      token_inputs_.push_back(picked);
    } else {
      token_inputs_.push_back(prepare(token));
    }
  }
  return &token_inputs_[token_inputs_.size() - count];
}

void Matmul::finish() {
  if (products_.empty()) return;
  const size_t rows = preparations_.size();
  const size_t tasks = std::min(rows, ceil_div(floats_to_prepare_, kFloatsPerTask));
  pool_.run(tasks, [&](size_t task) {
    for (size_t i = rows * task / tasks; i < rows * (task + 1) / tasks; ++i) {
      const Preparation& row = preparations_[i];
      if (row.gates) swiglu(row.x, row.gates, row.width, row.limit);
      prepare_input(row.form, row.x, row.width, row.out);
    }
  });
  pool_.run(products_.back().end_task, [&](size_t index) {
    const auto product = std::ranges::upper_bound(products_, index, {}, &Product::end_task);
    const size_t first_task = product == products_.begin() ? 0 : std::prev(product)->end_task;
    MatmulTask task = product->all_rows;
    task.first_row += (index - first_task) * product->task_rows;
    task.end_row = std::min(task.end_row, task.first_row + product->task_rows);
    product->multiply(task);
  });
  preparations_.clear();
  products_.clear();
  token_inputs_.clear();
  picked_.x = nullptr;
  inputs_used_ = floats_to_prepare_ = 0;
}

}  // namespace spillway::cpu
