#include "device/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace spillway::cpu {
namespace {

constexpr size_t kScratchBytes = 8 * kMiB;
constexpr size_t kKernelStackBytes = 576 * kKiB;

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(size_t bytes) : memory_(bytes) {}
  uint8_t* data() const override { return memory_.data(); }

 private:
  Mapping memory_;
};

}  // namespace

CpuDevice::CpuDevice(size_t threads, bool reference)
    : reference_(reference),
      pool_(threads),
      matmul_(pool_, reference, select_instruction_set()),
      scratch_(kScratchBytes) {}

size_t CpuDevice::overhead_bytes() const {
  return kScratchBytes + Matmul::kInputBytes + pool_.threads() * kKernelStackBytes;
}

std::unique_ptr<Buffer> CpuDevice::allocate(size_t bytes) {
  return std::make_unique<HostBuffer>(bytes);
}

void CpuDevice::upload(std::span<const std::byte> from, void* to) {
  std::ranges::copy(from, static_cast<std::byte*>(to));
}

void CpuDevice::download(const void* from, std::span<std::byte> to) {
  std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
}

void CpuDevice::copy(const void* from, void* to, size_t bytes) {
  // Each draft token copies all the recurrent state.
  constexpr size_t kPiece = 64 * kKiB;
  pool_.run(ceil_div(bytes, kPiece), [&](size_t i) {
    std::copy_n(static_cast<const std::byte*>(from) + i * kPiece,
                std::min(kPiece, bytes - i * kPiece), static_cast<std::byte*>(to) + i * kPiece);
  });
}

void CpuDevice::zero(void* to, size_t bytes) { std::memset(to, 0, bytes); }

void CpuDevice::linear(Rows x, std::span<const Projection> projections) {
  matmul_.add({x}, projections);
  matmul_.finish();
}

void CpuDevice::grouped_linear(Rows x, const Matrix& weights, size_t groups, Rows out) {
  matmul_.add_groups(x, weights, groups, out);
  matmul_.finish();
}

void CpuDevice::copy_rows(Rows from, Rows to) {
  for_each_row(from, [&](size_t i) { std::copy_n(from.row(i), from.width, to.row(i)); });
}

void CpuDevice::for_each_row(Rows rows, FunctionRef<void(size_t)> task) {
  const size_t rows_per_task = ceil_div(kFloatsPerTask, rows.width);
  pool_.run(ceil_div(rows.count, rows_per_task), [&](size_t index) {
    const size_t end = std::min(rows.count, (index + 1) * rows_per_task);
    for (size_t row = index * rows_per_task; row < end; ++row) task(row);
  });
}

void CpuDevice::for_each_row(Rows rows, SequenceBatch sequences,
                             FunctionRef<void(const SequenceRows&, size_t)> task) {
  for_each_row(rows, [&](size_t row) {
    const auto sequence = std::ranges::upper_bound(sequences, row, {}, &SequenceRows::end_row);
    if (sequence != sequences.end() && sequence->first_row <= row) task(*sequence, row);
  });
}

std::span<float> CpuDevice::scratch() const {
  return {reinterpret_cast<float*>(scratch_.data()), kScratchBytes / sizeof(float)};
}

}  // namespace spillway::cpu
