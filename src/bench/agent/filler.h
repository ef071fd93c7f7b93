#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <string_view>

namespace spillway::agent {

// Made-up text, the same for a seed on every platform.
class Filler {
 public:
  // Each `stream` of a seed is different.
  Filler(uint32_t seed, uint32_t stream);

  // From `least` to `most`.
  size_t number(size_t least, size_t most) { return least + random_() % (most - least + 1); }
  std::string noun();
  // These give whole lines, and at least so many bytes.
  std::string instructions(size_t bytes);
  std::string code(size_t bytes);

 private:
  std::string_view pick(std::span<const std::string_view> words) {
    return words[random_() % words.size()];
  }
  // Replaces each $N by a noun, $V by a verb, and $# by a number.
  std::string lines(std::span<const std::string_view> patterns, size_t bytes);

  std::mt19937 random_;
};

}  // namespace spillway::agent
