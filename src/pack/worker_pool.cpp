#include "pack/worker_pool.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <utility>

#include "models/loading/converter.h"

namespace spillway::pack {
namespace {

using Piece = Converter::Piece;

constexpr std::chrono::milliseconds kRecordEvery{100};
// A thread is in one block, and has left part of another to its neighbour. Others hold scales.
constexpr size_t kBlocksPerThread = 2;
constexpr size_t kSharedBlocks = 8;

// Of a piece that is only copied, just the codes and where they go are set.
void for_each_piece(const Task& task, const Unit& unit,
                    FunctionRef<void(const Piece&, bool converts)> visit) {
  for (const auto& [from, entry] : task.copies) {
    for (uint64_t at = 0; at < from.size; at += Converter::kMaxStoredBytes) {
      const ByteRange part = from.slice(at, std::min(Converter::kMaxStoredBytes, from.size - at));
      visit({.from = {.codes = part}, .to = {unit[entry].offset + at}}, false);
    }
  }
  for (const auto& [from, format, entry] : task.conversions) {
    Converter::for_each_piece(from, format, {unit[entry].offset, unit[entry + 1].offset},
                              [&](const Piece& piece) { visit(piece, true); });
  }
}

const ByteRange& first_read(const Task& task) {
  return task.conversions.empty() ? task.copies.front().from
                                  : task.conversions.front().from.stored.codes;
}

}  // namespace

WorkerPool::WorkerPool(const Source& source, const Contents& contents, const Output& output,
                       std::vector<size_t> units, size_t threads)
    : contents_(contents),
      output_(output),
      units_(std::move(units)),
      threads_(threads),
      cache_(std::bind_front(&Source::read, &source), kBlocksPerThread * threads + kSharedBlocks) {
  std::map<const File*, size_t> places;
  for (const auto& file : source.checkpoint().files()) places.emplace(file.get(), places.size());
  std::ranges::sort(units_, {}, [&](size_t unit) {
    const ByteRange& first = first_read(contents.tasks[unit]);
    return std::pair(places[first.file], first.offset);
  });
  for (const size_t unit : units_) {
    for_each_piece(contents.tasks[unit], contents.units[unit], [&](const Piece& piece, bool) {
      const StoredMatrix& from = piece.from;
      for (const ByteRange& part : {from.codes, from.scales, from.global_scale})
        cache_.expect(part);
    });
  }
}

void WorkerPool::run(FunctionRef<void(uint64_t)> report) {
  std::vector<std::future<void>> workers(threads_);
  try {
    for (auto& worker : workers) worker = std::async(std::launch::async, &WorkerPool::work, this);
    for (const auto& worker : workers) {
      while (worker.wait_for(kRecordEvery) != std::future_status::ready) {
        record_finished();
        report(written_);
      }
    }
  } catch (...) {
    stopping_ = true;
    throw;
  }
  record_finished();
  for (auto& worker : workers) worker.get();
}

void WorkerPool::work() try {
  Converter converter(1);
  std::vector<uint8_t> buffer(Converter::kMaxStoredBytes + kMatrixSlack);
  for (size_t i = next_++; i < units_.size(); i = next_++) {
    const size_t unit = units_[i];
    const auto carry = [&](const Piece& piece, bool converts) {
      if (stopping_) return;
      uint8_t* room = buffer.data();
      const auto read = [&](const ByteRange& part) -> const uint8_t* {
        cache_.read(part, room);
        return std::exchange(room, room + part.size);
      };
      const ByteRange& codes = piece.from.codes;
      const Converter::Encoded encoded =
          converts ? converter.convert(piece, read) : Converter::Encoded{{read(codes), codes.size}};
      output_.write(unit, piece.to.codes, encoded.codes);
      output_.write(unit, piece.to.scales, encoded.scales);
      written_ += encoded.codes.size() + encoded.scales.size();
    };
    for_each_piece(contents_.tasks[unit], contents_.units[unit], carry);
    if (stopping_) return;
    const std::scoped_lock lock(mutex_);
    finished_.push_back(unit);
  }
} catch (...) {
  stopping_ = true;
  throw;
}

void WorkerPool::record_finished() {
  std::unique_lock lock(mutex_);
  const std::vector<size_t> units = std::exchange(finished_, {});
  lock.unlock();
  output_.record(units);
}

}  // namespace spillway::pack
