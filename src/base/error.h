#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace spillway {

// A failure that the user can act on. The message is one line: what is wrong, with which file,
// and the remedy. Mistakes of ours are std::logic_error instead.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

inline std::string describe_errno(int code) { return std::generic_category().message(code); }

// Checks an invariant, in release builds too.
inline void require(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(invariant);
}

}  // namespace spillway
