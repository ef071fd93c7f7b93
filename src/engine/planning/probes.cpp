#include "engine/planning/probes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/stopwatch.h"
#include "formats/quantize.h"
#include "formats/random_matrix.h"

namespace spillway {
namespace {

using StreamId = Accelerator::StreamId;

constexpr double kProbeSeconds = 0.03;
constexpr size_t kMaxQueuedCopies = 512;
// About as many as a token misses in a layer.
constexpr size_t kJobs = 4;
// Enough to share between threads, and for each tile of weights to serve many tokens.
constexpr size_t kProbeMatrixRows = 2048;
constexpr size_t kProbeTokens = 64;

size_t copies_within(uint64_t room, size_t bytes, size_t most) {
  return std::max<size_t>(std::min(std::min(room, kProbeBytes) / bytes, most), 1);
}

std::vector<std::byte> read_expert(const ReadLayout& layout) {
  std::vector<std::byte> bytes(layout.bytes());
  for (const auto& [range, at] : layout.extents()) {
    range.file->read(range.offset, std::span(bytes).subspan(at, range.size));
  }
  return bytes;
}

bool can_pin(Accelerator& gpu, size_t bytes) {
  const Mapping memory(bytes);
  return gpu.pin(std::as_writable_bytes(std::span(memory.data(), memory.size()))) != nullptr;
}

void fill_with_waves(Device& device, Rows rows) {
  std::vector<float> values(rows.count * rows.width);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  device.upload(std::as_bytes(std::span(values)), rows.data);
}

}  // namespace

double rate_of(TimedWork work, Accelerator* gpu) {
  // The rounds double, so that the first ones warm up and a queue is kept full in the last.
  for (size_t repeats = 1;; repeats *= 2) {
    const Stopwatch working;
    uint64_t done = 0;
    for (size_t i = 0; i < repeats; ++i) done += work();
    if (gpu) {
      for (const StreamId stream : {StreamId::kCompute, StreamId::kTransfer})
        gpu->wait(gpu->record(stream));
    }
    const double seconds = working.seconds();
    if (repeats > 1 && seconds > kProbeSeconds) return static_cast<double>(done) / seconds;
  }
}

LinkProbe::LinkProbe(Accelerator& gpu, size_t piece_bytes, uint64_t room)
    : gpu_(gpu),
      piece_bytes_(piece_bytes),
      pieces_(copies_within(room, piece_bytes, kMaxQueuedCopies)),
      from_(pieces_ * piece_bytes),
      to_(gpu.allocate(piece_bytes)) {
  // Where the system pins as little as WSL2 does, most experts will come from unpinned memory.
  const bool pins_much = can_pin(gpu, std::min(room, 2 * kGiB));
  std::fill_n(from_.data(), from_.size(), 1);
  if (pins_much) pin_ = gpu.pin(std::as_writable_bytes(std::span(from_.data(), from_.size())));
}

uint64_t LinkProbe::send() {
  const std::span piece(from_.data() + next_++ % pieces_ * piece_bytes_, piece_bytes_);
  gpu_.transfer(std::as_bytes(piece), to_->data());
  return piece_bytes_;
}

double LinkProbe::rate_alone() {
  return rate_of([this] { return send(); }, &gpu_);
}

LinkProbe::Together LinkProbe::rates_beside(TimedWork cpu_work) {
  const auto wanted = static_cast<uint64_t>(rate_alone() * kProbeSeconds);
  const size_t copies = std::min(ceil_div(wanted, piece_bytes_), kMaxQueuedCopies);
  cpu_work();

  const Accelerator::Event start = gpu_.record(StreamId::kTransfer);
  const Stopwatch copying;
  for (size_t i = 0; i < copies; ++i) send();
  const Accelerator::Event end = gpu_.record(StreamId::kTransfer);
  const Stopwatch computing;
  uint64_t done = 0;
  do {
    done += cpu_work();
  } while (!gpu_.is_complete(end));
  const double cpu_rate = static_cast<double>(done) / computing.seconds();
  const double seconds = gpu_.seconds_between(start, end).value_or(copying.seconds());
  return {static_cast<double>(copies * piece_bytes_) / seconds, cpu_rate};
}

MatrixProbe::MatrixProbe(Device& device, const MatrixFormat& like, uint64_t room)
    : device_(device), format_(like) {
  // The original and a copy must fit.
  format_.rows = std::clamp<size_t>(room / (2 * like.row_bytes()), 1, kProbeMatrixRows);
  std::mt19937 random(format_.cols);
  const RandomMatrix parts = random_matrix(format_, random);
  const size_t bytes = parts.codes.size() + parts.scales.size() + parts.global_scale.size();
  const size_t copies = copies_within(room, bytes, SIZE_MAX);
  memory_ = device.allocate(copies * bytes + kMatrixSlack);
  uint8_t* end = memory_->data();
  const auto place = [&](const std::vector<uint8_t>& part) {
    device.upload(std::as_bytes(std::span(part)), end);
    return std::exchange(end, end + part.size());
  };
  for (size_t i = 0; i < copies; ++i) {
    copies_.push_back(
        {format_, place(parts.codes), place(parts.scales), place(parts.global_scale)});
  }

  activations_ = device.allocate(kProbeTokens * (format_.cols + format_.rows) * sizeof(float));
  x_ = Rows::dense(activations_->floats(), kProbeTokens, format_.cols);
  out_ = Rows::dense(x_.row(kProbeTokens), kProbeTokens, format_.rows);
  fill_with_waves(device, x_);
}

uint64_t MatrixProbe::run_one_row() {
  run(1);
  return MatrixParts::sizes_of(format_).sum();
}

uint64_t MatrixProbe::run_many_rows() {
  run(kProbeTokens);
  return 2 * kProbeTokens * format_.rows * format_.cols;
}

void MatrixProbe::run(size_t rows) {
  device_.linear(x_.slice(0, rows), {{{&copies_[next_++ % copies_.size()], out_.slice(0, rows)}}});
}

ExpertProbe::ExpertProbe(Device& device, const ExpertCatalog& catalog, size_t size_class,
                         uint64_t room)
    : device_(device), routes_(kManyRows) {
  const auto [slot_bytes, example] = catalog.size_classes()[size_class];
  const StoredExpert& expert = catalog[example];
  const ReadLayout layout = expert.layout();
  const std::vector<std::byte> bytes = read_expert(layout);
  const size_t copies = copies_within(room, slot_bytes, catalog.count_in_class(size_class, 0));
  expert_bytes_ = expert.bytes();
  memory_ = device.allocate(copies * slot_bytes);
  for (size_t i = 0; i < copies; ++i) {
    device.upload(bytes, memory_->data() + i * slot_bytes);
    experts_.push_back(expert.in(layout, memory_->data() + i * slot_bytes));
  }

  const size_t hidden = catalog.hidden();
  activations_ = device.allocate((1 + kJobs) * kManyRows * hidden * sizeof(float));
  rows_ = Rows::dense(activations_->floats(), (1 + kJobs) * kManyRows, hidden);
  fill_with_waves(device, rows_.slice(0, kManyRows));
  for (uint32_t row = 0; row < kManyRows; ++row) routes_[row].row = row;
}

uint64_t ExpertProbe::run(size_t rows) {
  std::array<ExpertJob, kJobs> jobs;
  for (size_t i = 0; i < kJobs; ++i) {
    jobs[i] = {experts_[next_++ % experts_.size()], std::span(routes_).first(rows),
               rows_.slice((1 + i) * kManyRows, rows)};
  }
  device_.expert_ffn(rows_.slice(0, rows), jobs);
  return kJobs * expert_bytes_;
}

}  // namespace spillway
