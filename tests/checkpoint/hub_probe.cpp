// hub_probe resolve|pull|verify MODEL
// Prints each report of progress as "done total stage", and last the model's path.

#include <fmt/format.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <string>
#include <vector>

#include "checkpoint/hub/hub.h"

namespace spillway {
namespace {

void print_progress(std::string_view stage, uint64_t done, uint64_t total) {
  fmt::print("{} {} {}\n", done, total, stage);
  std::fflush(stdout);
}

void probe(const std::vector<std::string>& args) {
  spdlog::set_default_logger(spdlog::stderr_logger_st("probe"));
  HubSettings settings = HubSettings::from_environment();
  settings.retry_pause = std::chrono::milliseconds(1);
  const std::string& command = args.at(0);
  const std::filesystem::path path =
      command == "resolve" ? resolve_model(args.at(1), settings, print_progress)
                           : pull(args.at(1), settings, command == "verify", print_progress);
  fmt::print("{}\n", path.string());
}

}  // namespace
}  // namespace spillway

int main(int argc, char** argv) {
  try {
    spillway::probe({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
