#pragma once

#include <cstddef>
#include <optional>

#include "models/layers/rope_settings.h"
#include "models/layers/sublayer.h"

namespace spillway {

// Rotary positions as the config describes them: plain, linear, Llama 3's or YaRN.
class Rotary {
 public:
  // Adjacent pairs, which a scaling slows down and does not magnify.
  struct Plain {
    size_t size = 0;  // the dimensions that rotate
    float theta = 0;
    RopeScaling scaling;
  };

  // Rotates all of each head, or with `partial` its start: that share, unless the config gives one.
  Rotary(BuildContext& build, size_t head_size, Rope::Pairing pairing,
         std::optional<float> partial);
  Rotary(BuildContext& build, const Plain& plain);

  // The same rotation, of the dimensions from `first` on in heads of another size.
  Rotary within(size_t head_size, size_t first) const;

  void apply(Device& device, Rows x, SequenceBatch sequences) const;
  void undo(Device& device, Rows x, SequenceBatch sequences) const;
  // Each row is a block of tokens, and stands where that starts. The first holds `position`.
  void apply_to_blocks(Device& device, Rows x, size_t position, size_t block) const;
  Rope loaded() const;

 private:
  Rope rope_;
  const Vector* frequencies_;
};

}  // namespace spillway
