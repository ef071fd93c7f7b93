#pragma once

#include <atomic>
#include <csignal>
#include <initializer_list>
#include <utility>
#include <vector>

namespace spillway::cli {

// While one exists, these signals are noted instead of ending the program.
class Interrupts {
 public:
  explicit Interrupts(std::initializer_list<int> signals = {SIGINT});
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  bool pending() const { return pending_; }
  void clear() { pending_ = false; }

 private:
  std::atomic<bool>& pending_;
  std::vector<std::pair<int, struct sigaction>> previous_;
};

}  // namespace spillway::cli
