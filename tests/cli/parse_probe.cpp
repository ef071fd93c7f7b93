// Parses its arguments as the program does, and prints the command that they would run.
#include <fmt/format.h>

#include "cli/program.h"
#include "device/cuda/open.h"

// No command runs, so none opens a GPU.
std::unique_ptr<spillway::Accelerator> spillway::cuda::open(bool /*reference*/) { return nullptr; }

int main(int argc, char** argv) try {
  const spillway::cli::Command program = spillway::cli::program_command();
  const spillway::cli::Command* command = parse(program, {argv, argv + argc});
  fmt::println("{}", command ? command->name : "");
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return spillway::cli::kWrongCall;
}
