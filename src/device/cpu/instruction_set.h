#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace spillway::cpu {

// A target of Highway's, with or without the one dot product that only some of its processors have.
// That is VNNI for AVX2 and early AVX-512, and BF16 for later AVX-512.
struct InstructionSet {
  std::string_view name;
  int64_t target;
  bool extended;
  // Saved state is shared by the sets of one family.
  std::string_view family;
};

// Those that this machine has, starting with the fastest.
std::vector<InstructionSet> instruction_sets();

// The fastest, or the one that SPILLWAY_ISA names.
InstructionSet instruction_set();
// Also points the kernels at it. None may be running.
InstructionSet select_instruction_set();

}  // namespace spillway::cpu
