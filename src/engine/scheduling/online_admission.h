#pragma once

#include "engine/scheduling/scheduler.h"

namespace spillway {

// For clients that wait for their answers: first come, first served, up to `parallel` at once. A
// request whose prefix another is computing waits, and then takes it from the prefix cache.
class OnlineAdmission final : public AdmissionPolicy {
 public:
  void admit(Scheduler& scheduler) override;
};

}  // namespace spillway
