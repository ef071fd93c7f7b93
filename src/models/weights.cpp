#include "models/weights.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "models/loading/load_pipeline.h"

namespace spillway {
namespace {

[[noreturn]] void fail_shape(const StoredMatrix& stored, const std::string& name,
                             const std::string& expected) {
  throw Error(
      "{}: tensor {} is {} x {}, but the model's settings call for {}; check that the settings "
      "belong to these weights, or use another release of the model",
      stored.codes.file->path().string(), name, stored.format.rows, stored.format.cols, expected);
}

uint64_t room_for(uint64_t bytes) { return bytes == 0 ? 0 : round_up(bytes + kMatrixSlack, 256); }

uint64_t room_for(const MatrixFormat& format) {
  const MatrixParts sizes = MatrixParts::sizes_of(format);
  return room_for(sizes.codes) + room_for(sizes.scales) + room_for(sizes.global_scale);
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

size_t Weights::rows(const Name& name, size_t cols) const {
  return checkpoint_.matrix(name.in(checkpoint_.container()), 0, cols).format.rows;
}

StoredMatrix Weights::use(const std::string& tensor, size_t rows, size_t cols) {
  const StoredMatrix stored = checkpoint_.matrix(tensor, rows, cols);
  for (const ByteRange& part : {stored.codes, stored.scales, stored.global_scale}) usage_.add(part);
  return stored;
}

void Weights::allow_unread(const Name& prefix) {
  usage_.allow_unread(prefix.in(checkpoint_.container()));
}

StoredMatrix Weights::locate(const Name& name, size_t rows, size_t cols) {
  const std::string& tensor = name.in(checkpoint_.container());
  const StoredMatrix stored = use(tensor, rows, cols);
  if (stored.format.rows != rows || stored.format.cols != cols) {
    fail_shape(stored, tensor, fmt::format("{} x {}", rows, cols));
  }
  return stored;
}

StoredIntegers Weights::locate_integers(const Name& name, size_t rows, size_t cols) {
  const std::string& tensor = name.in(checkpoint_.container());
  const StoredIntegers stored = checkpoint_.integers(tensor);
  usage_.add(stored.bytes);
  if (stored.rows != rows || stored.cols != cols) {
    fail_shape({{.rows = stored.rows, .cols = stored.cols}, stored.bytes}, tensor,
               fmt::format("{} x {}", rows, cols));
  }
  return stored;
}

size_t Weights::reserve(size_t bytes) { return std::exchange(bytes_, bytes_ + room_for(bytes)); }

const Matrix& Weights::matrix(const Name& name, size_t rows, size_t cols, Precision precision) {
  return add_matrix({name.in(checkpoint_.container()), {locate(name, rows, cols)}, precision});
}

const Matrix& Weights::matrix(const Name& name, const Excerpt& excerpt, Precision precision) {
  require(excerpt.source_rows % excerpt.groups == 0 &&
              excerpt.first_row + excerpt.rows <= excerpt.source_rows / excerpt.groups,
          "an excerpt lies outside its source");
  if (contains(name) || excerpt.source.in(checkpoint_.container()).empty()) {
    const size_t rows = excerpt.transposed ? excerpt.source_cols : excerpt.rows;
    const size_t cols = excerpt.transposed ? excerpt.rows : excerpt.source_cols;
    return matrix(name, excerpt.groups * rows, cols, precision);
  }
  const MatrixSource source{locate(excerpt.source, excerpt.source_rows, excerpt.source_cols),
                            excerpt.groups, excerpt.first_row, excerpt.rows, excerpt.transposed};
  if (!source.format_as_copied() && !Converter::can_convert(source)) {
    throw Error("{}: tensor {} has heads of {} x {}, which are too large to rearrange; use a GGUF",
                source.stored.codes.file->path().string(),
                excerpt.source.in(checkpoint_.container()), excerpt.rows, excerpt.source_cols);
  }
  return add_matrix({name.in(checkpoint_.container()), source, precision});
}

MatrixFormat Weights::format_of(const Declared& declared, Quantization dense) const {
  const bool may_change =
      declared.precision != Precision::kOwn && Converter::can_convert(declared.source);
  if (declared.precision == Precision::kEightBits && dense == Quantization::kInt4) {
    dense = Quantization::kInt8;
  }
  return declared.source.format_for(may_change ? dense : Quantization::kNone,
                                    options_.reference ? Encoding::kF32 : Encoding::kF16);
}

const Matrix& Weights::add_matrix(Declared declared) {
  declared.precision = std::max(declared.precision, least_);
  const MatrixFormat format = format_of(declared, options_.dense);
  const MatrixParts sizes = MatrixParts::sizes_of(format);
  const MatrixParts offsets{reserve(sizes.codes), reserve(sizes.scales),
                            reserve(sizes.global_scale)};
  matrices_.push_back({{format}, std::move(declared), offsets});
  return matrices_.back().matrix;
}

const Vector& Weights::vector(const Name& name, size_t size, Adjust adjust) {
  const std::string& tensor = name.in(checkpoint_.container());
  const StoredMatrix stored = use(tensor, 0, 0);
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

uint64_t Weights::bytes_with(Quantization dense) const {
  uint64_t bytes = bytes_;
  for (const PendingMatrix& pending : matrices_) {
    bytes += room_for(format_of(pending.declared, dense));
    bytes -= room_for(pending.matrix.format);
  }
  return bytes;
}

std::vector<Weights::Declared> Weights::declared() const {
  std::vector<Declared> all;
  all.reserve(matrices_.size());
  for (const PendingMatrix& pending : matrices_) all.push_back(pending.declared);
  return all;
}

std::vector<MatrixFormat> Weights::formats() const {
  std::vector<MatrixFormat> all;
  all.reserve(matrices_.size());
  for (const PendingMatrix& pending : matrices_) all.push_back(pending.matrix.format);
  return all;
}

uint64_t Weights::staging_bytes() const {
  const bool converts = std::ranges::any_of(matrices_, [](const PendingMatrix& pending) {
    return pending.matrix.format != pending.declared.source.format_as_copied();
  });
  return LoadPipeline::kBytes + (converts ? Converter::kBytes : 0);
}

void Weights::load(Device& device, ReadMethod method, size_t threads, const Progress& progress) {
  memory_ = device.allocate(bytes_);
  load_matrices(device, method, threads, progress);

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

void Weights::load_matrices(Device& device, ReadMethod method, size_t threads,
                            const Progress& progress) {
  uint8_t* const memory = memory_->data();
  LoadPipeline pipeline(method, threads, [&](uint64_t offset, std::span<const std::byte> bytes) {
    device.upload(bytes, memory + offset);
  });
  for (auto& [matrix, declared, offsets] : matrices_) {
    if (progress) progress(offsets.codes, bytes_);
    matrix.codes = memory + offsets.codes;
    if (matrix.format.has_grid()) matrix.scales = memory + offsets.scales;
    if (matrix.format.global != GlobalScale::kNone) {
      matrix.global_scale = memory + offsets.global_scale;
    }
    pipeline.carry(declared.source, matrix.format, offsets);
  }
  pipeline.finish();
}

}  // namespace spillway
