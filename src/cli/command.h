#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace spillway::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kWrongCall = 2;

// The command line is at fault, rather than a file or the machine.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Stores a flag's value, or throws Error.
using Setter = std::function<void(const std::string&)>;

struct Flag {
  enum class Use : uint8_t { kOptional, kRequired, kRepeated };

  std::string name;   // "--ram", or "MODEL" for one given by position
  std::string value;  // "SIZE"; empty for a switch, and by position
  std::string help;
  Setter set;
  Use use = Use::kOptional;
};

// Commands are plain data, so that CLI11, which is slow to compile, is included only once.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  std::function<int()> run;  // returns the exit status; empty if there are subcommands
  std::vector<Command> subcommands;
  Setter pass_on;  // if set, takes each argument after "--" as it is

  void add(const std::vector<Flag>& more) { flags.insert(flags.end(), more.begin(), more.end()); }
};

Command chat_command();
Command run_command();
Command batch_command();
Command serve_command();
Command plan_command();
Command pull_command();
Command pack_command();
Command score_command();
Command launch_command();
Command status_command();
Command bench_speed_command();
Command bench_agent_command();
Command bench_quality_command();
Command bench_machine_command();
Command bench_cache_command();
Command bench_synth_command();

// The whole program. Reports every failure itself, and returns the exit status.
int run_program(std::span<char*> arguments);

}  // namespace spillway::cli
