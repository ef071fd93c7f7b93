#include "engine/planning/machine_profile.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/environment.h"

namespace spillway {
namespace {

constexpr int kVersion = 1;
constexpr const char* kCheckedBuild = "checked build";
constexpr const char* kThreads = "threads";

// A home folder may be shared by several machines.
std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

auto this_week() {
  return std::chrono::floor<std::chrono::weeks>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

auto this_build() {
  std::error_code ignored;
  return std::filesystem::last_write_time("/proc/self/exe", ignored).time_since_epoch().count();
}

}  // namespace

MachineProfile::MachineProfile(const std::string& device)
    : file_(saved_data_folder() / "machine.json", kVersion),
      machine_(fmt::format("{:?}, {:?}", host_name(), device)) {}

std::optional<size_t> MachineProfile::threads() const {
  std::optional<size_t> kept;
  find(kThreads, [&](const Json& timed) {
    if (timed.at("week") == this_week()) kept = saved_count(timed.at("count"), SIZE_MAX);
  });
  return kept;
}

void MachineProfile::save_threads(size_t threads) const {
  note(kThreads, {{"count", threads}, {"week", this_week()}});
}

bool MachineProfile::kernels_agree() const {
  bool agree = false;
  find(kCheckedBuild, [&](const Json& build) { agree = build == this_build(); });
  return agree;
}

void MachineProfile::save_kernels_agree() const { note(kCheckedBuild, this_build()); }

std::optional<MissCosts> MachineProfile::miss_costs(const std::string& work) const {
  std::optional<MissCosts> kept;
  find(work, [&](const Json& times) {
    kept = MissCosts{times.at("copy_s"), times.at("cpu_s"), times.at("cpu_row_s")};
  });
  return kept;
}

void MachineProfile::save_miss_costs(const std::string& work, const MissCosts& times) const {
  note(work, {{"copy_s", times.copy}, {"cpu_s", times.cpu}, {"cpu_row_s", times.cpu_row}});
}

void MachineProfile::find(const std::string& key, FunctionRef<void(const Json&)> use) const {
  file_.read([&](Json profile) {
    if (const Json& value = profile[machine_][key]; !value.is_null()) use(value);
  });
}

void MachineProfile::note(const std::string& key, const Json& value) const {
  Json profile = file_.read();
  profile[machine_][key] = value;
  file_.write(profile);
}

}  // namespace spillway
