#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace spillway {

struct ChildEnd {
  int status = 0;  // as waitpid() gives it
  std::string errors;
};

// Runs a program, with no shell, and passes on its output as that comes.
ChildEnd run_child(std::vector<std::string> command, FunctionRef<void(std::string_view)> on_output);

}  // namespace spillway
