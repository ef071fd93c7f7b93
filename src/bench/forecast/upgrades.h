#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/forecast/forecast.h"

namespace spillway {

// A change of settings or hardware that would make decoding faster.
struct Upgrade {
  std::string flag;  // with which `plan` shows the rest, or else a command
  std::string description;
  std::optional<double> tps;  // where it follows from the plan
};

// Those that gain enough to be worth a thought, each on its own.
std::vector<Upgrade> find_upgrades(const Forecast& plan);

}  // namespace spillway
