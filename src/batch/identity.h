#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/json.h"
#include "batch/job_spec.h"
#include "chat/chat_model.h"
#include "checkpoint/checkpoint.h"
#include "engine/options.h"

namespace spillway::batch {

// All that decides a job's results, apart from the device's rounding.
class Identity {
 public:
  // `checkpoint` and `model` must outlive it. `items` is the scan's digest.
  Identity(const JobSpec& spec, uint64_t items, const Checkpoint& checkpoint,
           const ChatModel& model, const EngineOptions& options);

  // A hash of each setting that is set, under its name for the user.
  const Json& settings() const { return settings_; }

  // These name the first setting that differs from what OUT.job of that version recorded.
  std::optional<std::string> change_since(const Json& recorded) const;
  std::optional<std::string> change_since_v1(Json recorded) const;

 private:
  const Checkpoint& checkpoint_;
  const ChatModel& model_;
  Json settings_;
};

}  // namespace spillway::batch
