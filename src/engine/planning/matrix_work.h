#pragma once

#include <vector>

#include "engine/planning/setup.h"

namespace spillway {

// What one token asks in matrices of one encoding.
struct MatrixWork {
  MatrixFormat example;
  double bytes = 0;  // when it is generated
  double flops = 0;  // in a prompt, where it needs no head
};

std::vector<MatrixWork> all_work(const Setup& setup);
// With a GPU, only that of the layers that did not fit on it.
std::vector<MatrixWork> cpu_work(const Setup& setup);

}  // namespace spillway
