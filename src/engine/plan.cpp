#include "engine/plan.h"

#include <algorithm>

#include "base/ram_rate.h"
#include "engine/setup.h"
#include "experts/io/probe.h"

namespace spillway {

Plan make_plan(const Checkpoint& checkpoint, const EngineOptions& options) {
  const Setup setup(checkpoint, options);
  const Model& model = setup.model;
  const ExpertCatalog& experts = model.experts();
  Plan plan{
      .family = model.family(),
      .threads = setup.threads,
      .reads = describe(setup.read_method),
      .memory = setup.plan,
      .model_context = model.context(),
      .state_bytes_per_token = setup.footprint.state_page / kPageTokens,
      .experts = experts.size(),
      .expert_bytes = experts.stored_bytes(),
      .expert_cache_bytes = setup.expert_cache_bytes(setup.footprint.state(1)),
      // The recurrent state is read and written.
      .ram_bytes_per_token = model.resident_bytes() + 2 * model.state().fixed_bytes(),
      .ram_rate = measure_ram_rate(setup.threads, setup.plan.budget - setup.plan.process),
      .disk_rate = measure_read_rate(setup.largest_file, setup.read_method),
  };
  if (plan.experts > 0) {
    const uint64_t routed = plan.expert_bytes / experts.experts_per_layer() * model.shape().routes;
    plan.cached_share = static_cast<double>(plan.expert_cache_bytes) /
                        static_cast<double>(setup.footprint.max_expert_cache);
    plan.ram_bytes_per_token += routed;
    plan.disk_bytes_per_token =
        static_cast<uint64_t>(static_cast<double>(routed) * (1 - plan.cached_share));
  }
  const double ram_seconds = static_cast<double>(plan.ram_bytes_per_token) / plan.ram_rate;
  const double disk_seconds =
      static_cast<double>(plan.disk_bytes_per_token) / std::max(plan.disk_rate, 1.0);
  plan.decode_tps = 1 / (ram_seconds + disk_seconds);
  plan.limited_by = disk_seconds > ram_seconds ? "disk" : "RAM";
  return plan;
}

}  // namespace spillway
