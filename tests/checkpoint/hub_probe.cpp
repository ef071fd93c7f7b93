// hub_probe resolve|pull|verify MODEL
// Prints each report of progress as "done total stage", and last the model's path. The variable
// RANGE_BYTES makes small files download in ranges.
//
// hub_probe fetch MODEL
// Copies each weight file into the working folder, by ranges and on several threads. Prints what
// the skeleton's folder holds, and last its path.

#include <fmt/format.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <future>
#include <string>
#include <vector>

#include "base/environment.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/hub/remote_model.h"

namespace spillway {
namespace {

void print_progress(std::string_view stage, uint64_t done, uint64_t total) {
  fmt::print("{} {} {}\n", done, total, stage);
  std::fflush(stdout);
}

void copy_by_ranges(const RemoteModel& remote, const File& file) {
  constexpr uint64_t kPieceBytes = 10'000;
  std::ofstream out(file.path().filename(), std::ios::binary);
  for (uint64_t offset = 0; offset < file.size(); offset += kPieceBytes) {
    std::string piece(std::min(kPieceBytes, file.size() - offset), '\0');
    remote.read(file, offset, std::as_writable_bytes(std::span(piece)));
    out << piece;
  }
}

void fetch(const RemoteModel& remote) {
  const Checkpoint& skeleton = remote.skeleton();
  std::vector<std::future<void>> copies;
  for (const auto& file : skeleton.files()) {
    copies.push_back(std::async(std::launch::async, [&] { copy_by_ranges(remote, *file); }));
  }
  for (std::future<void>& copy : copies) copy.get();
  const std::filesystem::path folder = skeleton.config_path().parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    fmt::print("{}\n", entry.path().filename().string());
  }
  fmt::print("{}\n", folder.string());
}

void probe(const std::vector<std::string>& args) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("probe"));
  HubSettings settings = HubSettings::from_environment();
  settings.retry_pause = std::chrono::milliseconds(1);
  if (const std::string bytes = variable({"RANGE_BYTES"}); !bytes.empty()) {
    settings.range_bytes = std::stoull(bytes);
  }
  const std::string& command = args.at(0);
  if (command == "fetch") {
    fetch(*open_remote(args.at(1), settings, {}));
    return;
  }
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
