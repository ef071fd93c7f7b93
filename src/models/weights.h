#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "device/device.h"
#include "experts/io/reader.h"
#include "models/config.h"
#include "models/loading/matrix_source.h"
#include "models/tensor_usage.h"

namespace spillway {

// A small tensor, as F32 in the device's memory.
struct Vector {
  float* data = nullptr;
};

// How matrices are held where that is not as they are stored.
struct WeightOptions {
  bool reference = false;  // an excerpt that cannot keep its encoding is F32 rather than F16
  Quantization dense = Quantization::kNone;
};

// The weights that stay in a device's memory. Layers declare them first, which checks their shapes
// and counts their bytes from headers alone. load() then fills in what those calls returned.
class Weights {
 public:
  // Changes a vector's values while loading.
  using Adjust = std::function<void(std::span<float>)>;

  // kOwn: routers and the like, which --dense and pack leave alone.
  enum class Precision : uint8_t { kAny, kEightBits, kOwn };

  // Where a matrix lies inside another: `source` is `groups` equal runs of rows, and from each run
  // come `rows` rows starting at `first_row`, transposed or not; the results are stacked.
  struct Excerpt {
    Name source;
    size_t source_rows;
    size_t source_cols;
    size_t groups;
    size_t first_row;
    size_t rows;
    bool transposed;
  };

  // A matrix that a layer has asked for.
  struct Declared {
    std::string name;
    MatrixSource source;
    Precision precision;
  };

  explicit Weights(const Checkpoint& checkpoint, WeightOptions options = {})
      : checkpoint_(checkpoint), options_(options) {}

  bool contains(const Name& name) const;
  size_t rows(const Name& name, size_t cols) const;
  // A matrix that stays on disk.
  StoredMatrix locate(const Name& name, size_t rows, size_t cols);
  StoredIntegers locate_integers(const Name& name, size_t rows, size_t cols);
  // The tensors whose names start with `prefix` have no effect on the logits, if they are there.
  void allow_unread(const Name& prefix);
  // What has been asked for so far, which is then forgotten.
  TensorUsage take_usage() { return std::exchange(usage_, {}); }

  // --dense takes the matrices that are declared from now on no lower than int8.
  void keep_eight_bits() { least_ = Precision::kEightBits; }
  const Matrix& matrix(const Name& name, size_t rows, size_t cols,
                       Precision precision = Precision::kAny);
  // `name` if the checkpoint has it, and otherwise the excerpt.
  const Matrix& matrix(const Name& name, const Excerpt& excerpt,
                       Precision precision = Precision::kAny);
  // A tensor of any shape with `size` values.
  const Vector& vector(const Name& name, size_t size, Adjust adjust = {});
  // Values that `fill` computes.
  const Vector& constant(size_t size, Adjust fill);

  uint64_t bytes() const { return bytes_; }
  // What that would be under another --dense.
  uint64_t bytes_with(Quantization dense) const;
  std::vector<Declared> declared() const;
  // Of the matrices, as they are held.
  std::vector<MatrixFormat> formats() const;
  // The host memory that load() works in.
  uint64_t staging_bytes() const;
  void load(Device& device, ReadMethod method, size_t threads, const Progress& progress);

 private:
  struct PendingMatrix {
    Matrix matrix;
    Declared declared;
    MatrixParts offsets;
  };

  struct PendingVector {
    Vector vector;
    StoredMatrix stored;  // no rows for a constant
    size_t size;
    size_t offset;
    Adjust adjust;
  };

  StoredMatrix use(const std::string& tensor, size_t rows, size_t cols);
  size_t reserve(size_t bytes);
  MatrixFormat format_of(const Declared& declared, Quantization dense) const;
  const Matrix& add_matrix(Declared declared);
  void load_matrices(Device& device, ReadMethod method, size_t threads, const Progress& progress);

  const Checkpoint& checkpoint_;
  WeightOptions options_;
  Precision least_ = Precision::kAny;
  TensorUsage usage_;
  std::deque<PendingMatrix> matrices_;
  std::deque<PendingVector> vectors_;
  uint64_t bytes_ = 0;
  std::unique_ptr<Buffer> memory_;
};

// Reads a matrix's true values into host memory, through `buffer`, which grows as needed.
void read_values(const StoredMatrix& stored, std::vector<uint8_t>& buffer, std::span<float> out);

}  // namespace spillway
