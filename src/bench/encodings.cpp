#include "bench/encodings.h"

#include <algorithm>

#include "base/ram_sweep.h"
#include "bench/quantile.h"
#include "engine/planning/probes.h"
#include "formats/random_matrix.h"

namespace spillway {
namespace {

constexpr size_t kRounds = 7;
constexpr size_t kWidth = 4096;

EncodingRates measure(Device& cpu, const MatrixFormat& format, RamSweep& sweep, uint64_t room) {
  MatrixProbe probe(cpu, format, room);
  std::vector<double> bytes;
  std::vector<double> shares;
  std::vector<double> flops;
  for (size_t round = 0; round < kRounds; ++round) {
    bytes.push_back(rate_of([&] { return probe.run_one_row(); }));
    shares.push_back(bytes.back() / rate_of([&] { return sweep.read_on(); }));
    flops.push_back(rate_of([&] { return probe.run_many_rows(); }));
  }
  return {info(format.encoding).name, quantile(bytes, 0.5), quantile(shares, 0.5),
          quantile(flops, 0.5)};
}

}  // namespace

std::vector<EncodingRates> measure_encodings(const Setup& setup) {
  const uint64_t room = std::min(probe_room(setup.plan.ram), kProbeBytes);
  RamSweep sweep(setup.hardware.threads, room);
  std::vector<EncodingRates> all;
  for (const MatrixFormat& format : every_format(kWidth, kWidth)) {
    const bool is_new = all.empty() || all.back().name != info(format.encoding).name;
    if (is_new) all.push_back(measure(*setup.hardware.cpu, format, sweep, room));
  }
  return all;
}

}  // namespace spillway
