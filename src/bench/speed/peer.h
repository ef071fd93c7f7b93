#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bench/speed/settings.h"

namespace spillway {

struct PeerRun {
  std::string version;
  // Of the best setting, where its flags list several.
  std::optional<double> prefill_tps;
  std::optional<double> decode_tps;
  std::optional<double> launch_seconds;  // to the end of the first prefill, if the run was cold
};

// The llama-bench of llama.cpp or of ik_llama.cpp.
class Peer {
 public:
  // Throws if `program` is no such thing.
  Peer(std::string program, std::vector<std::string> flags);

  std::vector<std::string> command(const std::filesystem::path& model, const SpeedTest& test,
                                   size_t threads) const;
  PeerRun run(const std::filesystem::path& model, const SpeedTest& test, size_t threads) const;

 private:
  std::string program_;
  std::vector<std::string> flags_;
  std::string help_;
};

}  // namespace spillway
