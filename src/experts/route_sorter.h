#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "device/operands.h"

namespace spillway {

// Sorts routes by expert, in place and in linear time: a GPU stands idle while a chunk's are
// sorted.
class RouteSorter {
 public:
  explicit RouteSorter(size_t experts) : next_(experts), end_(experts) {}

  void sort(std::span<Route> routes);

 private:
  // Of each expert's run: the first place that may hold another's route, and the end.
  std::vector<size_t> next_;
  std::vector<size_t> end_;
};

}  // namespace spillway
