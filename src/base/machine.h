#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace spillway {

// Facts about the machine. `root` is where /proc and /sys are found, so that tests can describe
// other machines.

// RAM that this process could still take without swapping or being killed: what other programs
// leave, plus the part of ZFS's cache that shrinks, within every cgroup v1 or v2 limit above it.
uint64_t available_memory(const std::filesystem::path& root = "/");
// All of the machine's RAM, within the same limits.
uint64_t total_memory(const std::filesystem::path& root = "/");

struct ProcessMemory {
  uint64_t resident = 0;
  uint64_t peak = 0;
};
ProcessMemory process_memory();

// Physical cores that this process may run on, within its cgroup's CPU quota, without low-power
// ones that would only hold the others up. At least 1.
size_t usable_cores(const std::filesystem::path& root = "/");

// The numbers of threads that are worth timing, starting with usable_cores(). The others leave out
// the slower kinds of core or, since a virtual machine hides those, a share of all.
std::vector<size_t> thread_counts(const std::filesystem::path& root = "/");

// The processors of the fastest kinds of core that are enough for so many threads. Empty if that
// is all of them.
std::vector<size_t> preferred_cpus(size_t threads, const std::filesystem::path& root = "/");

// A bit for each of the first 64 NUMA nodes on which this process may run.
uint64_t local_nodes(const std::filesystem::path& root = "/");

// Why streaming from `file` will be slow (a network mount, a spinning disk, a Windows drive under
// WSL2), with the remedy. Nothing where the storage is fine or unknown.
std::optional<std::string> storage_warning(const std::filesystem::path& file,
                                           const std::filesystem::path& root = "/");

}  // namespace spillway
