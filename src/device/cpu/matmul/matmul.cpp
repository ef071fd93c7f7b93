#include "device/cpu/matmul/matmul.h"

#include <algorithm>

#include "base/error.h"

namespace spillway::cpu {
namespace {

constexpr size_t kMaxPreparations = 1024;
constexpr size_t kMaxProducts = 512;

// Rows a multiple of 4 KiB apart would compete for the same sets of the L1 cache.
size_t input_stride(InputForm form, size_t width) { return input_bytes(form, width) + 64; }

}  // namespace

Matmul::Matmul(ThreadPool& pool, bool reference) : pool_(pool), inputs_(kInputBytes) {
  for (size_t i = 0; i < kEncodingCount; ++i) {
    kernels_[i] = visit_weight_encoding(static_cast<Encoding>(i),
                                        [](auto format) { return kernel_for(format); });
    if (reference && kernels_[i].form != InputForm::kFloats) kernels_[i] = reference_kernel();
  }
  preparations_.reserve(kMaxPreparations);
  products_.reserve(kMaxProducts);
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
  const size_t fitting = kInputBytes / input_stride(InputForm::kFloats, input.x.width);
  require(fitting > 0, "linear: the input is too wide");
  // Equal pieces, because a short last one would unpack the weights for few tokens.
  const size_t pieces = ceil_div(tokens, std::min(fitting, kMaxTaskTokens));
  for (size_t piece = 0; piece < pieces; ++piece) {
    const size_t first = tokens * piece / pieces;
    add_tokens(input, first, tokens * (piece + 1) / pieces - first, projections, part, parts);
  }
}

void Matmul::add_tokens(const Input& input, size_t first, size_t count,
                        std::span<const Projection> projections, size_t part, size_t parts) {
  const uint8_t* prepared = nullptr;
  InputForm form{};
  for (const auto& [weights, out, precise] : projections) {
    const MatrixFormat& format = weights->format;
    require(format.cols == input.x.width && format.rows == out.width, "linear: wrong shape");
    const MatmulKernel& kernel = kernels_[static_cast<size_t>(format.encoding)];
    if (products_.size() == kMaxProducts) finish();
    if (!prepared || products_.empty() || kernel.form != form) {
      form = kernel.form;
      prepared = reserve_inputs(input, first, count, form);
    }
    const size_t task_rows = count == 1 ? 2 * kTaskRowUnit : kTaskRowUnit;
    const size_t earlier_tasks = products_.empty() ? 0 : products_.back().end_task;
    const size_t rows = format.rows / parts;
    products_.push_back({
        {weights, part * rows, (part + 1) * rows, prepared, input_stride(form, format.cols),
         out.slice(first, count)},
        kernel.multiply,
        task_rows,
        earlier_tasks + ceil_div(rows, task_rows),
    });
  }
}

const uint8_t* Matmul::reserve_inputs(const Input& input, size_t first, size_t count,
                                      InputForm form) {
  const size_t stride = input_stride(form, input.x.width);
  if (inputs_used_ + count * stride > kInputBytes ||
      preparations_.size() + count > kMaxPreparations) {
    finish();
  }
  uint8_t* start = inputs_.data() + inputs_used_;
  for (size_t i = 0; i < count; ++i) {
    const size_t row = input.picks ? input.picks[first + i].row : first + i;
    preparations_.push_back({input.x.row(row), input.x.width, form, start + i * stride});
  }
  inputs_used_ += count * stride;
  return start;
}

void Matmul::finish() {
  if (products_.empty()) return;
  pool_.run(preparations_.size(), [&](size_t i) {
    const Preparation& row = preparations_[i];
    prepare_input(row.form, row.x, row.width, row.out);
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
  inputs_used_ = 0;
}

}  // namespace spillway::cpu
