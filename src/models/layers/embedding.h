#pragma once

#include "models/layers/sublayer.h"

namespace spillway {

// A token needs one row of the table, so the table stays on disk.
class Embedding {
 public:
  Embedding(const StoredMatrix& table, float factor) : table_(table), factor_(factor) {}

  // Where `out` has several streams, each gets the token's row.
  void look_up(std::span<const Token> tokens, Workspace& workspace, Rows out) const;

 private:
  StoredMatrix table_;
  float factor_;
};

}  // namespace spillway
