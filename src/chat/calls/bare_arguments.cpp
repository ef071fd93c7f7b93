#include "chat/calls/bare_arguments.h"

#include <algorithm>
#include <utility>

namespace spillway {
namespace {

constexpr size_t kShortValue = 8;  // has room for words that are not JSON, such as False

std::string escaped(std::string_view text) {
  const std::string quoted = json_quoted(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

BareArguments::BareArguments(Callable callable, const EventSink& sink)
    : schema_(callable), sink_(sink) {
  sink_({Event::Kind::kCall, callable.tool->name});
}

void BareArguments::begin_value(std::string_view name, Kind kind) {
  end_value();
  send(fmt::format("{}{}: ", std::exchange(empty_, false) ? "{" : ", ", json_quoted(name)));
  Value& value = value_.emplace(Value{.is_string = kind == Kind::kString});
  if (kind == Kind::kBySchema) value.type.emplace(schema_, name);
  if (value.is_string) send("\"");
}

void BareArguments::add(std::string_view text) {
  if (!value_ || text.empty()) return;
  if (value_->is_string) {
    send(escaped(text));
  } else if (!may_be_other(*value_, text)) {
    value_->is_string = true;
    send('"' + escaped(std::exchange(value_->held, {})));
  }
}

void BareArguments::close() {
  end_value();
  send(empty_ ? "{}" : "}");
}

void BareArguments::cut_short() {
  if (value_) send(std::exchange(value_->held, {}));
}

bool BareArguments::may_be_other(Value& value, std::string_view more) {
  value.held += more;
  value.is_json =
      value.is_json && std::ranges::all_of(more, [&](char byte) { return value.json.push(byte); });
  if (!value.type) return value.is_json;
  const size_t start = value.held.find_first_not_of(kWhiteSpace);
  if (start == std::string::npos) return true;
  return value.type->other_may_begin(value.held[start]) &&
         (value.is_json || value.held.size() - start <= kShortValue);
}

std::optional<std::string> BareArguments::as_other(Value& value) {
  if (value.type) return value.type->as_other(value.held);
  // The space ends a number or a keyword.
  if (value.json.push(' ') && value.json.complete()) return value.held;
  return std::nullopt;
}

void BareArguments::end_value() {
  if (!value_) return;
  if (value_->is_string) {
    send("\"");
  } else {
    send(as_other(*value_).value_or(json_quoted(value_->held)));
  }
  value_.reset();
}

void BareArguments::send(std::string text) const {
  if (!text.empty()) sink_({Event::Kind::kArguments, std::move(text)});
}

}  // namespace spillway
