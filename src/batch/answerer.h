#pragma once

#include <cstddef>

#include "batch/instructions.h"
#include "batch/items.h"
#include "batch/result.h"
#include "chat/preprocessor.h"
#include "engine/offline/offline_generator.h"

namespace spillway::batch {

// Generates an answer to each item. Nothing in a result depends on when, or beside what, it ran.
class Answerer {
 public:
  // Both must outlive it.
  Answerer(const Preprocessor& preprocessor, const Instructions& instructions)
      : preprocessor_(preprocessor), instructions_(instructions) {}

  // As Labeller's.
  OfflineRequest prepare(Item item, size_t context, Deliver deliver) const;
  size_t measure(Item item, size_t context) const;

 private:
  struct Recipe;

  Recipe recipe_for(Item& item, size_t context) const;
  Recipe recipe_for_request(Item& item, size_t context) const;
  PreparedRequest task_for(ChatRequest request, size_t number, size_t context) const;

  const Preprocessor& preprocessor_;
  const Instructions& instructions_;
};

}  // namespace spillway::batch
