#pragma once

#include <optional>

#include "base/json.h"
#include "bench/forecast/forecast.h"
#include "checkpoint/hub/hub.h"

namespace spillway::cli {

// What `plan --json` prints. There is a `download` for a model that is not on disk.
Json describe_plan(const Forecast& plan, const std::optional<DownloadSize>& download);
// The same, for people.
void print_plan(const Forecast& plan, const std::optional<DownloadSize>& download);

}  // namespace spillway::cli
