#include "cli/standard_input.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/byte_size.h"
#include "base/error.h"

namespace spillway::cli {
namespace {

std::string read_until(int delimiter) {
  std::string text;
  for (int byte = std::getchar(); byte != EOF && byte != delimiter; byte = std::getchar()) {
    if (text.size() == kMaxInputBytes) {
      throw Error("stdin: a message is longer than the limit of {}; shorten it",
                  format_bytes(kMaxInputBytes));
    }
    text += static_cast<char>(byte);
  }
  if (std::ferror(stdin) != 0) {
    throw Error("stdin: cannot read it ({}); check where it comes from", describe_errno(errno));
  }
  return text;
}

}  // namespace

bool stdin_responds(std::chrono::milliseconds patience) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, static_cast<int>(patience.count())) > 0 && (input.revents & POLLNVAL) == 0;
}

std::string read_stdin() { return read_until(EOF); }

std::optional<std::string> read_stdin_line() {
  std::string line = read_until('\n');
  if (line.empty() && std::feof(stdin) != 0) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace spillway::cli
