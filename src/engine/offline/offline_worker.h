#pragma once

#include <cstddef>
#include <functional>

namespace spillway {

// Takes many prompts through an engine in as few passes over the experts as it can, on the
// caller's thread. Nothing else may use the engine meanwhile.
class OfflineWorker {
 public:
  struct Totals {
    size_t passes = 0;
    size_t tokens = 0;  // computed, so a shared prefix counts once
  };
  // Is given the number of prompts that are done, with a fraction for the pass under way.
  using OnProgress = std::function<void(double done)>;

  virtual ~OfflineWorker() = default;

  // Makes one pass, or returns false if there is no work. After it throws, it is of no more use.
  virtual bool step(const OnProgress& on_progress) = 0;
  virtual Totals totals() const = 0;
};

}  // namespace spillway
