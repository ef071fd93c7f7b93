#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/model_flags.h"
#include "engine/routing_recorder.h"

namespace spillway::cli {

// What the commands that generate text take, about how it is computed and what is learned from it.
struct DecodeFlags {
  std::optional<size_t> draft;
  std::optional<std::string> routing_file;

  std::vector<Flag> flags();

  // Throws UsageError if they would write down what is to be kept private.
  void check(bool keep_private) const;
  Setup set_up(const ModelFlags& model, const Checkpoint& checkpoint, bool keep_private) const;
  // Null if nothing is to be recorded.
  std::unique_ptr<RoutingRecorder> open_recorder(const Setup& setup) const;
};

}  // namespace spillway::cli
