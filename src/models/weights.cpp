#include "models/weights.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/mapping.h"

namespace spillway {
namespace {

// Copies byte ranges from disk to a device, with several reads under way.
class Conveyor {
 public:
  Conveyor(Device& device, ReadMethod method) : device_(device), reader_(method) {}

  void copy(ByteRange range, uint8_t* to) {
    // A piece that starts inside a block needs one block more than its size.
    constexpr size_t kPieceBytes = kLaneBytes - kReadAlignment;
    for (uint64_t at = 0; at < range.size; at += kPieceBytes) {
      const size_t index = next_++ % kLanes;
      Lane& lane = lanes_[index];
      deliver(lane);
      lane.range = range.slice(at, std::min(kPieceBytes, range.size - at));
      lane.to = to + at;
      lane.read.layout = ReadLayout({&lane.range, 1});
      lane.read.destination = staging_.data() + index * kLaneBytes;
      reader_.queue().submit(lane.read, ReadQueue::Priority::kNeeded);
    }
  }

  void finish() {
    for (Lane& lane : lanes_) deliver(lane);
  }

 private:
  static constexpr size_t kLanes = 16;
  static constexpr size_t kLaneBytes = Weights::kStagingBytes / kLanes;

  struct Lane {
    Read read;
    ByteRange range;
    uint8_t* to = nullptr;
  };

  void deliver(Lane& lane) {
    if (!lane.to) return;
    reader_.queue().wait(lane.read);
    if (lane.read.status() == Read::Status::kFailed) lane.read.throw_failure();
    const uint8_t* from = lane.read.destination + lane.read.layout.offset_of(lane.range);
    device_.upload(std::as_bytes(std::span(from, lane.range.size)),
                   std::exchange(lane.to, nullptr));
  }

  Device& device_;
  Mapping staging_{Weights::kStagingBytes};
  std::array<Lane, kLanes> lanes_;
  size_t next_ = 0;
  Reader reader_;
};

[[noreturn]] void fail_shape(const StoredMatrix& stored, const std::string& name,
                             const std::string& expected) {
  throw Error("{}: tensor {} is {} x {}, but the model's settings call for {}; download it again",
              stored.codes.file->path().string(), name, stored.format.rows, stored.format.cols,
              expected);
}

}  // namespace

void read_values(const StoredMatrix& stored, std::vector<uint8_t>& buffer, std::span<float> out) {
  buffer.resize(stored.bytes());
  std::span<uint8_t> room = buffer;
  const auto read = [&](const ByteRange& range) {
    const std::span part = room.first(range.size);
    room = room.subspan(range.size);
    if (!part.empty()) range.file->read(range.offset, std::as_writable_bytes(part));
    return part.data();
  };
  const Matrix matrix{stored.format, read(stored.codes), read(stored.scales),
                      read(stored.global_scale)};
  for (size_t row = 0; row < stored.format.rows; ++row) {
    decode_row(matrix, row, out.subspan(row * stored.format.cols, stored.format.cols));
  }
}

bool Weights::contains(const Name& name) const {
  return checkpoint_.contains(name.in(checkpoint_.container()));
}

size_t Weights::rows(const Name& name) const {
  return checkpoint_.matrix(name.in(checkpoint_.container())).format.rows;
}

StoredMatrix Weights::locate(const Name& name, size_t rows, size_t cols) const {
  const std::string& tensor = name.in(checkpoint_.container());
  const StoredMatrix stored = checkpoint_.matrix(tensor);
  if (stored.format.rows != rows || stored.format.cols != cols) {
    fail_shape(stored, tensor, fmt::format("{} x {}", rows, cols));
  }
  return stored;
}

size_t Weights::reserve(size_t bytes) {
  return std::exchange(bytes_, round_up(bytes_ + bytes + kMatrixSlack, 256));
}

const Matrix& Weights::matrix(const Name& name, size_t rows, size_t cols) {
  const StoredMatrix stored = locate(name, rows, cols);
  Matrix& matrix = matrices_.emplace_back(stored.format);
  const auto add = [&](const ByteRange& range, const uint8_t*& pointer) {
    if (range.size > 0) parts_.push_back({range, reserve(range.size), &pointer});
  };
  add(stored.codes, matrix.codes);
  add(stored.scales, matrix.scales);
  add(stored.global_scale, matrix.global_scale);
  return matrix;
}

const Vector& Weights::vector(const Name& name, size_t size, Adjust adjust) {
  const std::string& tensor = name.in(checkpoint_.container());
  const StoredMatrix stored = checkpoint_.matrix(tensor);
  if (stored.format.rows * stored.format.cols != size) {
    fail_shape(stored, tensor, fmt::format("{} values", size));
  }
  const Vector& vector = constant(size, std::move(adjust));
  vectors_.back().stored = stored;
  return vector;
}

const Vector& Weights::constant(size_t size, Adjust fill) {
  vectors_.push_back({{}, {}, size, reserve(size * sizeof(float)), std::move(fill)});
  return vectors_.back().vector;
}

uint64_t Weights::values() const {
  uint64_t values = 0;
  for (const Matrix& matrix : matrices_) values += matrix.format.rows * matrix.format.cols;
  return values;
}

void Weights::load(Device& device, ReadMethod method, const Progress& progress) {
  memory_ = device.allocate(bytes_);
  load_parts(device, method, progress);

  std::vector<uint8_t> buffer;
  for (PendingVector& pending : vectors_) {
    std::vector<float> values(pending.size);
    read_values(pending.stored, buffer, values);
    if (pending.adjust) pending.adjust(values);
    pending.vector.data = reinterpret_cast<float*>(memory_->data() + pending.offset);
    device.upload(std::as_bytes(std::span(values)), pending.vector.data);
  }
  if (progress) progress(bytes_, bytes_);
}

void Weights::load_parts(Device& device, ReadMethod method, const Progress& progress) {
  Conveyor conveyor(device, method);
  for (const auto& [range, offset, pointer] : parts_) {
    if (progress) progress(offset, bytes_);
    *pointer = memory_->data() + offset;
    conveyor.copy(range, memory_->data() + offset);
  }
  conveyor.finish();
}

}  // namespace spillway
