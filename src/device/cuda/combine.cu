#include <algorithm>
#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/host_list.cuh"
#include "device/cuda/instructions.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kLaunchRoutes = 8192;
constexpr unsigned kThreads = 128;
constexpr unsigned kColumnsPerThread = 4;
constexpr unsigned kBlockColumns = kThreads * kColumnsPerThread;

// A route, in a list that is sorted by row and then by result.
struct Term {
  uint32_t row;
  uint16_t result;
  uint16_t run;  // in the first term of a row, how many it has; otherwise 0
  float weight;
};

using Terms = HostList<Term, 64>;

// By radix, or the host would fall behind the GPU in a prompt. `room` holds twice the routes.
std::span<const Term> sort_by_row(std::span<const Route> routes, std::span<Term> room) {
  constexpr unsigned kDigitBits = 8;
  constexpr uint32_t kDigitMask = (1U << kDigitBits) - 1;
  std::span terms = room.first(routes.size());
  std::span sorted = room.last(routes.size());
  uint64_t bits = 0;
  for (size_t i = 0; i < routes.size(); ++i) {
    terms[i] = {routes[i].row, static_cast<uint16_t>(i), 0, routes[i].weight};
    bits |= routes[i].row;
  }
  for (unsigned shift = 0; bits >> shift != 0; shift += kDigitBits) {
    std::array<uint32_t, kDigitMask + 1> places{};
    for (const Term& term : terms) ++places[term.row >> shift & kDigitMask];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Term& term : terms) sorted[places[term.row >> shift & kDigitMask]++] = term;
    std::swap(terms, sorted);
  }
  Term* first = terms.data();
  for (Term& term : terms) {
    if (term.row != first->row) first = &term;
    ++first->run;
  }
  return terms;
}

// The blocks of a row's first term add all of its terms.
__global__ void __launch_bounds__(kThreads)
    add_terms(Rows results, const __grid_constant__ Terms terms, Rows sums) {
  follow_earlier_kernels();
  const Term first = terms[blockIdx.x];
  if (first.run == 0) return;
  const unsigned start = blockIdx.y * kBlockColumns + threadIdx.x;
  const auto load = [&](const float* row, unsigned i) {
    return start + i * kThreads < sums.width ? row[start + i * kThreads] : 0;
  };

  float* row = sums.row(first.row);
  std::array<float, kColumnsPerThread> totals;
#pragma unroll
  for (unsigned i = 0; i < kColumnsPerThread; ++i) totals[i] = load(row, i);
#pragma unroll 4
  for (unsigned index = 0; index < first.run; ++index) {
    const Term term = terms[blockIdx.x + index];
#pragma unroll
    for (unsigned i = 0; i < kColumnsPerThread; ++i) {
      totals[i] = fmaf(load(results.row(term.result), i), term.weight, totals[i]);
    }
  }
#pragma unroll
  for (unsigned i = 0; i < kColumnsPerThread; ++i) {
    if (start + i * kThreads < sums.width) row[start + i * kThreads] = totals[i];
  }
}

}  // namespace

void CudaDevice::combine(Rows results, std::span<const Route> routes, Rows sums) {
  std::array<Term, 2 * kLaunchRoutes> terms;
  for (size_t first = 0; first < routes.size(); first += kLaunchRoutes) {
    const size_t count = std::min(kLaunchRoutes, routes.size() - first);
    launch(add_terms, {dim3(count, ceil_div(sums.width, kBlockColumns)), kThreads},
           results.slice(first, count),
           Terms(*this, sort_by_row(routes.subspan(first, count), terms)), sums);
  }
}

}  // namespace spillway::cuda
