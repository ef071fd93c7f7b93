#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace spillway::grammar {

// A set of Unicode code points.
class Characters {
 public:
  struct Range {
    int32_t first = 0;
    int32_t last = 0;
  };

  Characters(std::initializer_list<Range> ranges = {}) : ranges_(ranges) {}
  static Characters all() { return Characters().complement(); }
  static Characters all_but(std::string_view ascii);

  void add(const Characters& more);
  Characters complement() const;
  Characters minus(const Characters& other) const;
  bool contains(int32_t code) const;
  std::span<const Range> ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;  // in any order; they may overlap
};

// One of the characters, in UTF-8.
Term bare_character(Grammar& grammar, const Characters& characters);
// One of them as it stands in a JSON string.
Term json_character(Grammar& grammar, const Characters& characters);

}  // namespace spillway::grammar
