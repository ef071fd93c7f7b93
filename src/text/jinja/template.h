#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/prompt_text.h"

namespace spillway::jinja {

struct Program;

// A chat template, with the behaviour that transformers gives it. It is untrusted: it reaches
// nothing but its variables and the clock, and runs within the bounds in limits.h.
class Template {
 public:
  // Throws Error naming `origin` and the line.
  Template(std::string_view source, std::string origin);
  Template(Template&&) noexcept;
  Template& operator=(Template&&) noexcept;
  ~Template();

  // Both arguments are objects; a name in both takes its value from `variables`.
  //
  // Text keeps its origin through every operation. What comes from variables["messages"][i] is
  // kMessage, from any other of `variables` kData, and from `trusted_variables` or the source
  // kTemplate. Templates build control tokens from roles ('<|' + message.role + '|>'), so a role
  // that is a plain lower-case identifier is kTemplate. No span is empty, and neighbours differ
  // in origin.
  //
  // Throws Error, also for the template's own raise_exception(). Safe to call from many threads.
  PromptText render(const Json& variables, const Json& trusted_variables,
                    std::time_t now = std::time(nullptr)) const;

 private:
  std::string origin_;
  std::unique_ptr<const Program> program_;
};

}  // namespace spillway::jinja
