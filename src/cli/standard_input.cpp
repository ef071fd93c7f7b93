#include "cli/standard_input.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/function_ref.h"

namespace spillway::cli {
namespace {

// Keeps bytes for as long as `wants_more` says so of those that it has.
std::string read_until(int delimiter, FunctionRef<bool(std::string_view)> wants_more) {
  std::string text;
  size_t count = 0;
  for (int byte = std::getchar(); byte != EOF && byte != delimiter; byte = std::getchar()) {
    if (++count > kMaxInputBytes) {
      throw Error("stdin: a message is longer than the limit of {}; shorten it",
                  format_bytes(kMaxInputBytes));
    }
    if (wants_more(text)) text += static_cast<char>(byte);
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

std::string read_stdin() {
  return read_until(EOF, [](std::string_view) { return true; });
}

std::optional<std::string> read_stdin_line(LengthGuard guard) {
  std::string line = read_until('\n', [&](std::string_view text) { return guard.admits(text); });
  guard.check(line, "the message");
  if (line.empty() && std::feof(stdin) != 0) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace spillway::cli
