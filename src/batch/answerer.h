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

  // As Labeller's.
  Assignment prepare(Item item, size_t context, Deliver deliver) const;
  size_t measure(Item item, size_t context) const;

 private:
  struct Recipe;

  Recipe recipe_for(Item& item, size_t context) const;
  Recipe recipe_for_request(Item& item, size_t context) const;
  Task task_for(Request request, size_t number, size_t context) const;

  const Preparer& preparer_;
  const Instructions& instructions_;
};

}  // namespace spillway::batch
