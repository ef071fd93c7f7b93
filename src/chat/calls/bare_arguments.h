#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "chat/calls/call_syntax.h"
#include "chat/calls/json_prefix.h"
#include "chat/calls/parameter_type.h"

namespace spillway {

// Makes a call's events for a syntax that writes strings bare and other values as JSON, so that
// only a tag or the schema tells 2 from "2". A value is held back while it may be other than a
// string.
class BareArguments {
 public:
  enum class Kind : uint8_t { kBySchema, kString, kJson };

  // Sends the kCall. `sink` must outlive this.
  BareArguments(Callable callable, const EventSink& sink);

  // Ends the value before, as does close().
  void begin_value(std::string_view name, Kind kind = Kind::kBySchema);
  void add(std::string_view text);
  void close();
  // Sends what was held back, and leaves the object unfinished.
  void cut_short();

 private:
  struct Value {
    std::optional<ParameterType> type;  // unless a tag has told the kind
    bool is_string = false;             // and its opening quote has been sent
    std::string held;
    JsonPrefix json;
    bool is_json = true;  // so far
  };

  static bool may_be_other(Value& value, std::string_view more);
  static std::optional<std::string> as_other(Value& value);
  void end_value();
  void send(std::string text) const;

  BareSchema schema_;
  const EventSink& sink_;
  bool empty_ = true;
  std::optional<Value> value_;
};

}  // namespace spillway
