#pragma once

#include <cstddef>

#include "batch/instructions.h"
#include "batch/items.h"
#include "batch/result.h"
#include "chat/preparer.h"
#include "engine/bulk/cohort.h"

namespace spillway::batch {

// Generates an answer to each item. Nothing in a result depends on when, or beside what, it ran.
class Answerer {
 public:
  // Both must outlive it.
  Answerer(const Preparer& preparer, const Instructions& instructions)
      : preparer_(preparer), instructions_(instructions) {}

  // Throws BadRequest.
  Assignment prepare(Item item, size_t context, Deliver deliver) const;

 private:
  Assignment prepare_message(Item item, size_t context, Deliver deliver) const;
  Assignment prepare_request(Item item, size_t context, Deliver deliver) const;
  Task task_for(Request request, size_t number, size_t context) const;

  const Preparer& preparer_;
  const Instructions& instructions_;
};

}  // namespace spillway::batch
