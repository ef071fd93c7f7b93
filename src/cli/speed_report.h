#pragma once

#include <string>

#include "base/json.h"
#include "bench/speed/speed.h"

namespace spillway::cli {

// What `bench speed --json` prints.
Json describe_speed(const SpeedTest& test, const SpeedResult& result);
// The same, for people.
std::string tabulate_speed(const Json& report);

}  // namespace spillway::cli
