#include "cli/interrupts.h"

namespace spillway::cli {
namespace {

// A signal handler can reach nothing but static storage.
std::atomic<bool>& interrupted() {
  static constinit std::atomic<bool> flag = false;
  return flag;
}

}  // namespace

Interrupts::Interrupts(std::initializer_list<int> signals) : pending_(interrupted()) {
  clear();
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted() = true; };
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (signal == SIGHUP && before.sa_handler == SIG_IGN) continue;  // under nohup
    sigaction(signal, &action, nullptr);
    previous_.emplace_back(signal, before);
  }
}

Interrupts::~Interrupts() {
  for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
}

}  // namespace spillway::cli
