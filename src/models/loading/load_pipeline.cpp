#include "models/loading/load_pipeline.h"

#include <algorithm>
#include <utility>

namespace spillway {

LoadPipeline::LoadPipeline(ReadMethod method, size_t threads, Sink sink)
    : threads_(threads), sink_(std::move(sink)), reader_(method) {}

void LoadPipeline::copy(const ByteRange& range, uint64_t to) {
  for (uint64_t at = 0; at < range.size; at += kPieceBytes) {
    const ByteRange part = range.slice(at, std::min(kPieceBytes, range.size - at));
    start({.from = {.codes = part}, .to = {to + at}}, false);
  }
}

void LoadPipeline::carry(const MatrixSource& source, const MatrixFormat& format, MatrixParts to) {
  if (format == source.format_as_copied()) {
    copy_rows(source, to);
  } else {
    Converter::for_each_piece(source, format, to, [&](const Piece& piece) { start(piece, true); });
  }
}

void LoadPipeline::copy_rows(const MatrixSource& source, MatrixParts to) {
  for (size_t group = 0; group < source.groups; ++group) {
    const StoredMatrix rows = source.stored_rows(source.start_of(group), source.group_rows);
    copy(rows.codes, to.codes + group * rows.codes.size);
    copy(rows.scales, to.scales + group * rows.scales.size);
  }
  copy(source.stored.global_scale, to.global_scale);
}

void LoadPipeline::finish() {
  for (size_t i = 0; i < kLanes; ++i) deliver(lanes_[(next_ + i) % kLanes]);
}

void LoadPipeline::start(const Piece& piece, bool converts) {
  const size_t index = next_++ % kLanes;
  Lane& lane = lanes_[index];
  deliver(lane);
  lane.piece = piece;
  lane.converts = converts;
  const StoredMatrix& from = piece.from;
  lane.read.layout = ReadLayout(std::array{from.codes, from.scales, from.global_scale});
  lane.read.destination = staging_.data() + index * kLaneBytes;
  reader_.queue().submit(lane.read, ReadQueue::Priority::kNeeded);
}

void LoadPipeline::deliver(Lane& lane) {
  const std::optional<Piece> piece = std::exchange(lane.piece, std::nullopt);
  if (!piece) return;
  reader_.queue().wait(lane.read);
  if (lane.read.status() == Read::Status::kFailed) lane.read.throw_failure();
  const auto at = [&](const ByteRange& part) -> const uint8_t* {
    return lane.read.destination + lane.read.layout.offset_of(part);
  };
  const StoredMatrix& from = piece->from;
  Converter::Encoded encoded{{at(from.codes), from.codes.size}};
  if (lane.converts) {
    if (!converter_) converter_.emplace(threads_);
    encoded = converter_->convert(*piece, at);
  }
  sink_(piece->to.codes, std::as_bytes(encoded.codes));
  if (!encoded.scales.empty()) sink_(piece->to.scales, std::as_bytes(encoded.scales));
}

}  // namespace spillway
