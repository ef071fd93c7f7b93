#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace spillway {

// The ways in which a tokenizer fails to load. Tokenizer puts the file's name in front.

[[noreturn]] inline void refuse_damaged(std::string_view flaw) {
  throw Error("the tokenizer is damaged: {}; download the file again", flaw);
}

// The file can be read, so it is likely to be as it was published.
[[noreturn]] inline void refuse_malformed(std::string_view flaw) {
  throw Error("the tokenizer is malformed: {}; use another release of the model", flaw);
}

[[noreturn]] inline void refuse_unsupported(std::string_view feature) {
  throw Error(
      "the tokenizer uses {}, which is not supported; choose a model of a supported family, with "
      "a byte-level BPE tokenizer",
      feature);
}

// Text from a file, made fit for a message of one line.
inline std::string quote_excerpt(std::string_view text) {
  return fmt::format("{:?}", text.substr(0, 60));
}

}  // namespace spillway
