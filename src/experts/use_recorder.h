#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "device/operands.h"
#include "experts/catalog.h"
#include "experts/eviction.h"
#include "experts/usage.h"

namespace spillway {

// Tells the eviction policy and the usage rates which experts each layer has used. Noting a layer
// takes time only for its routes, so the rest can wait until the host has nothing urgent to do.
class UseRecorder {
 public:
  UseRecorder(const ExpertCatalog& catalog, Usage usage);

  const Usage& usage() const { return usage_; }
  const EvictionPolicy& policy() const { return policy_; }

  // Returns how many experts the routes use. An earlier note is recorded first.
  size_t note(size_t layer, std::span<const Route> routes, size_t rows);
  // Records the last note, unless that has been done.
  void record();

 private:
  struct Note {
    size_t layer;
    size_t rows;
  };

  void record_shares(size_t layer, std::span<const float> shares);

  const ExpertCatalog& catalog_;
  Usage usage_;
  DecayedUsePolicy policy_;
  size_t last_recorded_ = 0;  // layer
  std::optional<Note> note_;
  std::vector<float> uses_;  // by expert, in the noted layer; otherwise zeros
  std::vector<float> no_uses_;
};

}  // namespace spillway
