#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "models/loading/matrix_source.h"
#include "pack/layout.h"

namespace spillway::pack {

// kNone keeps the source's encoding.
struct Settings {
  Quantization experts = Quantization::kInt4;
  Quantization dense = Quantization::kInt4;
};

// How a unit's entries are filled.
struct Task {
  struct Copy {
    ByteRange from;
    size_t entry;
  };
  struct Conversion {
    MatrixSource from;
    MatrixFormat format;
    size_t entry;  // of the codes; the scales are next
  };

  std::vector<Copy> copies;
  std::vector<Conversion> conversions;
};

// What a packed model holds, and where in the source each part of it comes from.
struct Contents {
  std::vector<Unit> units;
  std::vector<Task> tasks;                  // one for each unit
  std::optional<Encoding> expert_encoding;  // of the first expert
};

// Reads only headers. Throws if the model could not be run.
Contents choose_contents(const Checkpoint& source, const Settings& settings);

}  // namespace spillway::pack
