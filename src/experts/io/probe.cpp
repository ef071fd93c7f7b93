#include "experts/io/probe.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/error.h"
#include "base/mapping.h"
#include "base/stopwatch.h"

namespace spillway {
namespace {

constexpr size_t kSampleBytes = 512 * kKiB;
constexpr size_t kSamplesInFlight = 16;
constexpr size_t kQuickSamples = 4 * kSamplesInFlight;
constexpr size_t kMostSamples = 1024;
constexpr double kMostSeconds = 0.25;

// A smaller file is read in a moment either way, and too small to time.
constexpr uint64_t kTimedFileBytes = kGiB;
// Direct reads faster than this are not being held back by the file system.
constexpr double kHealthyRate = 300e6;

bool serves_direct_reads(const File& file) {
  const Mapping block(kReadAlignment);
  return pread(file.direct_descriptor(), block.data(), kReadAlignment, 0) > 0;
}

double sample_read_rate(const File& file, ReadMethod method, size_t samples) {
  const uint64_t size = std::min<uint64_t>(kSampleBytes, file.size());
  // New places each time, since a cache below the kernel, such as a host's, keeps the last ones.
  const uint64_t spacing = (file.size() - size) / samples;
  const uint64_t first = std::random_device()() % (spacing + 1);
  const auto sample = [&](size_t i) {
    return ByteRange{&file, round_down(first + i * spacing, kReadAlignment), size};
  };
  for (size_t i = 0; i < samples; ++i) {
    posix_fadvise(file.descriptor(), static_cast<off_t>(sample(i).offset), kSampleBytes,
                  POSIX_FADV_DONTNEED);
  }
  const Mapping memory(kSamplesInFlight * kSampleBytes);
  std::fill_n(memory.data(), memory.size(), 0);  // page faults are not the disk's time
  std::array<Read, kSamplesInFlight> reads;
  Reader reader(method);

  const Stopwatch reading;
  for (size_t i = 0; i < samples + kSamplesInFlight; ++i) {
    Read& read = reads[i % kSamplesInFlight];
    reader.queue().wait(read);
    if (read.status() == Read::Status::kFailed) return 0;
    if (i >= kSamplesInFlight && reading.seconds() > kMostSeconds) samples = std::min(samples, i);
    if (i >= samples) continue;
    read.layout = ReadLayout(std::array{sample(i)});
    read.destination = memory.data() + i % kSamplesInFlight * kSampleBytes;
    reader.queue().submit(read, ReadQueue::Priority::kNeeded);
  }
  return static_cast<double>(samples * size) / reading.seconds();
}

bool buffered_is_faster(const File& file, ReadMethod direct) {
  if (file.size() < kTimedFileBytes) return false;
  // Twice, because one slow moment of a shared disk must not decide a whole run.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const double rate = sample_read_rate(file, direct, kQuickSamples);
    if (rate > kHealthyRate ||
        sample_read_rate(file, ReadMethod::kBuffered, kQuickSamples) < 2 * rate) {
      return false;
    }
  }
  return true;
}

}  // namespace

double measure_read_rate(const File& file, ReadMethod method) {
  return sample_read_rate(
      file, method, std::clamp<size_t>(file.size() / kSampleBytes, kQuickSamples, kMostSamples));
}

ReadMethod choose_read_method(const File& file, ReadMode mode) {
  if (mode == ReadMode::kBuffered) return ReadMethod::kBuffered;
  if (!serves_direct_reads(file)) {
    if (mode == ReadMode::kDirect) {
      throw Error("{}: its file system refuses direct reads; use --reads buffered",
                  file.path().string());
    }
    spdlog::warn("{}: its file system refuses direct reads, so buffered ones are used",
                 file.path().string());
    return ReadMethod::kBuffered;
  }
  const ReadMethod direct = ring_available() ? ReadMethod::kIoUring : ReadMethod::kDirect;
  if (mode == ReadMode::kAuto && buffered_is_faster(file, direct)) {
    spdlog::warn("{}: direct reads are slow here, so buffered ones are used", file.path().string());
    return ReadMethod::kBuffered;
  }
  return direct;
}

}  // namespace spillway
