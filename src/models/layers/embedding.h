#pragma once

#include "models/layers/layer.h"

namespace spillway {

// A token needs one row of the table, so the table stays on disk.
class Embedding {
 public:
  Embedding(const StoredMatrix& table, float factor) : table_(table), factor_(factor) {}

  // Starts each stream of the residual.
  void look_up(const Pass& pass, Workspace& workspace) const;

 private:
  StoredMatrix table_;
  float factor_;
};

}  // namespace spillway
