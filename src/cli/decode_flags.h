#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/local_model.h"
#include "cli/command.h"
#include "cli/model_flags.h"

namespace spillway::cli {

// What the commands that generate text take, about how it is computed and what is learned from it.
struct DecodeFlags {
  std::optional<size_t> draft;
  std::optional<std::string> routing_file;

  std::vector<Flag> flags();

  // Throws UsageError if they would write down what is to be kept private.
  void check(bool keep_private) const;
  Setup set_up(const ModelFlags& model, const Checkpoint& checkpoint, bool keep_private) const;
  LocalModel::Options local_model_options() const;
};

}  // namespace spillway::cli
