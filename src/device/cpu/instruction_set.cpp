#include "device/cpu/instruction_set.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <string>

#include "base/environment.h"
#include "base/error.h"
#include "device/cpu/targets.h"

#include <hwy/targets.h>

namespace spillway::cpu {
namespace {

constexpr const char* kVariable = "SPILLWAY_ISA";

std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> sets;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
#if HWY_ARCH_X86
    const auto add = [&](std::string_view family, std::string_view plain, std::string_view extended,
                         bool has_extension) {
      if (has_extension) sets.push_back({extended, target, true, family});
      sets.push_back({plain, target, false, family});
    };
    if (target == HWY_AVX3_DL) {
      add("AVX3_DL", "avx512_vbmi", "avx512_bf16", __builtin_cpu_supports("avx512bf16"));
    } else if (target == HWY_AVX3) {
      add("AVX2", "avx512", "avx512_vnni", __builtin_cpu_supports("avx512vnni"));
    } else if (target == HWY_AVX2) {
      add("AVX2", "avx2", "avx_vnni", __builtin_cpu_supports("avxvnni"));
    } else {
      add(hwy::TargetName(target), "sse2", {}, false);
    }
#else
    sets.push_back({hwy::TargetName(target), target, false, hwy::TargetName(target)});
#endif
  }
  return sets;
}

}  // namespace

std::vector<InstructionSet> instruction_sets() {
  static const std::vector<InstructionSet> sets = detect();  // before any is disabled
  return sets;
}

InstructionSet instruction_set() {
  const std::vector<InstructionSet> sets = instruction_sets();
  const std::string wanted = variable({kVariable});
  if (wanted.empty()) return sets.front();
  const auto set = std::ranges::find(sets, wanted, &InstructionSet::name);
  if (set == sets.end()) {
    throw Error("{}: this processor has no {:?}; use one of {}", kVariable, wanted,
                fmt::join(sets | std::views::transform(&InstructionSet::name), ", "));
  }
  return *set;
}

InstructionSet select_instruction_set() {
  const InstructionSet set = instruction_set();
  // Faster targets have lower bits.
  if (!variable({kVariable}).empty()) hwy::DisableTargets(set.target - 1);
  return set;
}

}  // namespace spillway::cpu
