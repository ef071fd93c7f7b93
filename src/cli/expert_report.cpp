#include "cli/expert_report.h"

#include <nlohmann/json.hpp>

namespace spillway::cli {

Json describe_experts(const ExpertStats& stats) {
  const bool dense = stats.hits + stats.misses == 0;
  return {{"hits", stats.hits},
          {"misses", stats.misses},
          {"hit_rate", dense ? Json() : Json(stats.hit_rate())},
          {"bytes_read", stats.bytes_read},
          {"wait_s", stats.wait_seconds},
          {"guesses", stats.prefetches},
          {"right_guesses", stats.prefetch_hits},
          {"vram_hits", stats.vram_hits},
          {"copied", stats.copied},
          {"computed_on_cpu", stats.computed_on_cpu},
          {"bytes_copied", stats.bytes_copied}};
}

}  // namespace spillway::cli
