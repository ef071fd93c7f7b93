#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "bench/agent/replay.h"

// Small jobs that the model does for itself, with tools that work on made-up files in memory.
namespace spillway::agent {

using Files = std::map<std::string, std::string>;

struct Task {
  std::string name;
  std::string prompt;
  Files files;
  std::function<bool(const Files& files, const std::string& answer)> is_done;
};

std::vector<Task> make_tasks(uint32_t seed);

struct Attempt {
  bool completed = false;
  std::vector<PlayedTurn> turns;
};

Attempt attempt(const Endpoint& endpoint, const Task& task);

}  // namespace spillway::agent
