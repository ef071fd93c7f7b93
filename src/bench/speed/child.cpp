#include "bench/speed/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/file.h"

namespace spillway {
namespace {

pid_t spawn(std::vector<std::string>& command, Descriptor output, const Descriptor& errors) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error("{}: cannot be started ({}); check the path", command[0], describe_errno(failure));
  }
  return child;
}

void read_to_end(const Descriptor& from, FunctionRef<void(std::string_view)> take) {
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(from.get(), buffer.data(), buffer.size())) != 0;) {
    if (count > 0) {
      take({buffer.data(), static_cast<size_t>(count)});
    } else if (errno != EINTR) {
      return;
    }
  }
}

}  // namespace

ChildEnd run_child(std::vector<std::string> command,
                   FunctionRef<void(std::string_view)> on_output) {
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!errors || pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error("{}: cannot be started ({})", command[0], describe_errno(errno));
  }
  const Descriptor output(ends[0]);
  const pid_t child = spawn(command, Descriptor(ends[1]), errors);
  read_to_end(output, on_output);

  ChildEnd end;
  waitpid(child, &end.status, 0);
  lseek(errors.get(), 0, SEEK_SET);
  read_to_end(errors, [&](std::string_view text) { end.errors += text; });
  return end;
}

}  // namespace spillway
