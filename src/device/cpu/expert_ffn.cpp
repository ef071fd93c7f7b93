#include <algorithm>
#include <array>

#include "base/error.h"
#include "device/cpu/cpu_device.h"

namespace spillway::cpu {
namespace {

// Calls `visit(expert, routes, out, at)` for each job's part of the routes [first, first + count)
// of all the jobs together. `at` is where that part starts among them.
template <typename Visit>
void for_each_part(std::span<const ExpertJob> jobs, size_t first, size_t count,
                   const Visit& visit) {
  size_t job_start = 0;
  for (const ExpertJob& job : jobs) {
    const size_t begin = std::max(first, job_start);
    const size_t end = std::min(first + count, job_start + job.routes.size());
    if (begin < end) {
      visit(job.weights, job.routes.data() + (begin - job_start),
            job.out.slice(begin - job_start, end - begin), begin - first);
    }
    job_start += job.routes.size();
  }
}

}  // namespace

void CpuDevice::expert_ffn(Rows x, std::span<const ExpertJob> jobs) {
  if (jobs.empty()) return;
  const size_t width = jobs.front().weights.gate.format.rows;
  const float limit = jobs.front().weights.limit;
  const size_t capacity = scratch().size() / (2 * width);
  require(capacity > 0, "expert_ffn: an expert is too wide");
  size_t routes = 0;
  for (const ExpertJob& job : jobs) routes += job.routes.size();

  for (size_t first = 0; first < routes; first += capacity) {
    const size_t count = std::min(capacity, routes - first);
    const Rows gates = Rows::dense(scratch().data(), count, width);
    const Rows hidden = Rows::dense(gates.row(count), count, width);

    for_each_part(jobs, first, count,
                  [&](const ExpertWeights& expert, const Route* rows, Rows out, size_t at) {
                    matmul_.add({x, rows}, {{{&expert.gate, gates.slice(at, out.count)},
                                             {&expert.up, hidden.slice(at, out.count)}}});
                  });
    matmul_.finish();
    for_each_part(jobs, first, count,
                  [&](const ExpertWeights& expert, const Route* /*rows*/, Rows out, size_t at) {
                    matmul_.add(
                        {hidden.slice(at, out.count), nullptr, gates.slice(at, out.count), limit},
                        {{{&expert.down, out}}});
                  });
    matmul_.finish();
  }
}

}  // namespace spillway::cpu
