#pragma once

#include <optional>
#include <string>

#include "base/saved_json.h"
#include "device/accelerator.h"
#include "experts/miss_splitter.h"

namespace spillway {

// What is measured on first use of a GPU or of the cores, and kept in the user's cache folder.
class MachineProfile {
 public:
  explicit MachineProfile(const Accelerator& gpu) : MachineProfile(gpu.facts().identity) {}
  // `device` tells it from any other of this machine.
  explicit MachineProfile(const std::string& device);

  // The fastest number of threads. It is kept for a week, since other programs may have been busy.
  std::optional<size_t> threads() const;
  void save_threads(size_t threads) const;

  // Whether this build's kernels have been seen to agree with the CPU's.
  bool kernels_agree() const;
  void save_kernels_agree() const;

  // `work` names the experts and what computes them. The disk's time is not kept.
  std::optional<MissCosts> miss_costs(const std::string& work) const;
  void save_miss_costs(const std::string& work, const MissCosts& times) const;

 private:
  // Does nothing if there is no such note.
  void find(const std::string& key, FunctionRef<void(const Json&)> use) const;
  void note(const std::string& key, const Json& value) const;

  SavedJson file_;
  std::string machine_;
};

}  // namespace spillway
