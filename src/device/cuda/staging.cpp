#include "device/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace spillway::cuda {
namespace {

constexpr size_t kAlignment = 256;

}  // namespace

Staging::Staging(int gpu, Stream& stream, size_t segment_bytes)
    : stream_(stream), segment_bytes_(segment_bytes), memory_(gpu, kSegments * segment_bytes) {}

std::span<std::byte> Staging::take(size_t bytes) {
  bytes = std::min(bytes, segment_bytes_);
  if (used_ + bytes > segment_bytes_) {
    free_after_[segment_] = stream_.record();
    segment_ = (segment_ + 1) % kSegments;
    used_ = 0;
    stream_.wait(free_after_[segment_]);
  }
  uint8_t* start = memory_.data() + segment_ * segment_bytes_ + used_;
  used_ += round_up(bytes, kAlignment);
  return std::as_writable_bytes(std::span(start, bytes));
}

void Staging::upload(std::span<const std::byte> from, void* to) {
  for (size_t done = 0; done < from.size();) {
    const std::span<std::byte> piece = take(from.size() - done);
    std::memcpy(piece.data(), &from[done], piece.size());
    stream_.copy(piece.data(), static_cast<std::byte*>(to) + done, piece.size(),
                 cudaMemcpyHostToDevice);
    done += piece.size();
  }
}

const uint8_t* Staging::lend(std::span<const std::byte> from) {
  if (!memory_.mapped()) return nullptr;
  const std::span<std::byte> piece = take(from.size());
  std::ranges::copy(from.first(piece.size()), piece.begin());
  return memory_.mapped() + (reinterpret_cast<uint8_t*>(piece.data()) - memory_.data());
}

void Staging::download(const void* from, std::span<std::byte> to) {
  for (size_t done = 0; done < to.size();) {
    const std::span<std::byte> piece = take(to.size() - done);
    stream_.copy(static_cast<const std::byte*>(from) + done, piece.data(), piece.size(),
                 cudaMemcpyDeviceToHost);
    stream_.finish();
    std::memcpy(&to[done], piece.data(), piece.size());
    done += piece.size();
  }
}

}  // namespace spillway::cuda
