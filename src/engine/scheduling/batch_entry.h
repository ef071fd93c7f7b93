#pragma once

#include <span>
#include <vector>

#include "engine/scheduling/scheduled_request.h"
#include "models/forward_batch.h"

namespace spillway {

class DraftSource;

// One request's part in a batch.
struct BatchEntry {
  // A snapshot for the prefix cache, which the batch fills in as it passes that point.
  struct PendingSnapshot {
    SnapshotSchedule::Point point;
    Sequence state;
  };

  // Tokens that the batch verifies after the request's own.
  struct Draft {
    std::vector<Token> tokens;
    DraftSource* source = nullptr;
    size_t accepted = 0;
    std::vector<Sequence> rollbacks;  // the recurrent state before each token
  };

  size_t kept_rows() const { return rows + draft.accepted; }
  // What the model is to compute. It points into the entry.
  BatchItem to_item();
  // Hands one row's logits to the client, and appends the token that it samples.
  void deliver(size_t row, std::span<const float> logits);

  ScheduledRequest& request;
  size_t rows;  // without the draft
  bool is_decode = request.is_decoding();
  Draft draft;
  std::vector<PendingSnapshot> snapshots;  // in order
  bool at_breakpoint = false;

  // What to_item() points to.
  std::vector<Token> input;
  std::vector<SnapshotRequest> snapshot_requests;
};

}  // namespace spillway
