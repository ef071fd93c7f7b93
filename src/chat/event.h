#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace spillway {

// A piece of a reply. Reasoning comes first, and text and calls follow in any order. A call is one
// kCall, and then kArguments that add up to a JSON object, unless the reply is cut short.
struct Event {
  enum class Kind : uint8_t { kReasoning, kText, kCall, kArguments };

  Kind kind = Kind::kText;
  std::string text;     // whole UTF-8 characters, at least one; for kCall, the tool's name
  std::string call_id;  // for kCall
};

using EventSink = std::function<void(const Event&)>;

}  // namespace spillway
