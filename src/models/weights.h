#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "device/device.h"
#include "experts/io/reader.h"
#include "models/config.h"

namespace spillway {

// A small tensor, as F32 in the device's memory.
struct Vector {
  float* data = nullptr;
};

// The weights that stay in a device's memory. Layers declare them first, which checks their shapes
// and counts their bytes from headers alone. load() then fills in what those calls returned.
class Weights {
 public:
  // Changes a vector's values while loading.
  using Adjust = std::function<void(std::span<float>)>;

  static constexpr uint64_t kStagingBytes = uint64_t{8} << 20;

  explicit Weights(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  bool contains(const Name& name) const;
  size_t rows(const Name& name) const;
  // A matrix that stays on disk.
  StoredMatrix locate(const Name& name, size_t rows, size_t cols) const;

  const Matrix& matrix(const Name& name, size_t rows, size_t cols);
  // A tensor of any shape with `size` values.
  const Vector& vector(const Name& name, size_t size, Adjust adjust = {});
  // Values that `fill` computes.
  const Vector& constant(size_t size, Adjust fill);

  uint64_t bytes() const { return bytes_; }
  // In the matrices.
  uint64_t values() const;
  void load(Device& device, ReadMethod method, const Progress& progress);

 private:
  struct Part {
    ByteRange range;
    size_t offset;
    const uint8_t** pointer;
  };

  struct PendingVector {
    Vector vector;
    StoredMatrix stored;  // no rows for a constant
    size_t size;
    size_t offset;
    Adjust adjust;
  };

  size_t reserve(size_t bytes);
  void load_parts(Device& device, ReadMethod method, const Progress& progress);

  const Checkpoint& checkpoint_;
  std::deque<Matrix> matrices_;
  std::vector<Part> parts_;
  std::deque<PendingVector> vectors_;
  uint64_t bytes_ = 0;
  std::unique_ptr<Buffer> memory_;
};

// Reads a matrix's true values into host memory, through `buffer`, which grows as needed.
void read_values(const StoredMatrix& stored, std::vector<uint8_t>& buffer, std::span<float> out);

}  // namespace spillway
