#pragma once

#include <atomic>
#include <csignal>

namespace spillway::cli {

// While one exists, Ctrl-C is noted instead of ending the program.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  bool pending() const { return pending_; }
  void clear() { pending_ = false; }

 private:
  std::atomic<bool>& pending_;
  struct sigaction previous_{};
};

}  // namespace spillway::cli
