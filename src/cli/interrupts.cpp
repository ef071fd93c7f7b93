#include "cli/interrupts.h"

namespace spillway::cli {
namespace {

// A signal handler can reach nothing but static storage.
std::atomic<bool>& interrupted() {
  static constinit std::atomic<bool> flag = false;
  return flag;
}

}  // namespace

Interrupts::Interrupts() : pending_(interrupted()) {
  clear();
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted() = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &previous_);
}

Interrupts::~Interrupts() { sigaction(SIGINT, &previous_, nullptr); }

}  // namespace spillway::cli
