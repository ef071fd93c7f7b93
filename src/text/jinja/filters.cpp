// The filters on strings, numbers and any value.

#include <charconv>
#include <cmath>
#include <string>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/format.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace spillway::jinja {
namespace {

Value default_to(const Call& call) {
  const bool missing = call.self.is<Undefined>() || (is_true(call[1]) && !is_true(call.self));
  if (!missing) return call.self;
  return call.positional.empty() ? Value{Text{}} : call[0];
}

Value tojson(const Call& call) {
  return {to_json(call.heap, call.self, {is_true(call[0]), call[1], call[2], is_true(call[3])})};
}

Value string(const Call& call) { return {call.text()}; }
Value escape(const Call& call) { return {escape_html(call.heap, call.text())}; }
Value trim(const Call& call) { return {strip(call.heap, call.text(), call[0], Side::kBoth)}; }

Value safe(const Call& call) {
  Text text = call.text();
  text.markup = true;
  return {text};
}

template <Case Style>
Value in_case(const Call& call) {
  return {change_case(call.heap, call.text(), Style)};
}

Value replace_all(const Call& call) {
  return {replace(call.heap, call.text(), to_text(call.heap, call[0]), to_text(call.heap, call[1]),
                  call.limit(2))};
}

Value format(const Call& call) {
  if (!call.named.empty()) return {format_percent(call.heap, call.text(), {&call.named})};
  ListBuilder arguments(call.heap);
  for (const Value& argument : call.positional) arguments.append(argument);
  return {format_percent(call.heap, call.text(), {arguments.finish(List::Kind::kTuple)})};
}

Value indent(const Call& call) {
  Heap& heap = call.heap;
  const Text text = expect_text(call.self);
  Value margin = call[0].is<None>() ? Value{4} : call[0];
  if (!margin.is<Text>()) margin = binary_operator("*")(heap, {heap.text(" ", {})}, margin);

  // Every kind of line break becomes \n. The added one keeps a last, empty line.
  const Text newline = heap.text("\n", text.origin());
  TextBuilder padded(heap);
  padded.append(text);
  padded.append(newline);
  const List lines = split_lines(heap, padded.finish(), false);

  TextBuilder out(heap);
  for (size_t i = 0; i < lines.size; ++i) {
    const Text line = expect_text(lines[i]);
    if (i > 0) out.append(newline);
    if (i == 0 ? is_true(call[1]) : !line.empty() || is_true(call[2])) {
      out.append(expect_text(margin));
    }
    out.append(line);
  }
  return {out.finish()};
}

template <typename Number, typename... Base>
std::optional<Number> parse_number(const Call& call, Base... base) {
  if (!call.self.is<Text>()) return std::nullopt;
  std::string_view digits = strip(call.heap, call.text(), {None{}}, Side::kBoth).view();
  call.heap.scan(digits.size());
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const auto result =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  if (result.ec != std::errc{} || result.ptr != digits.data() + digits.size()) return std::nullopt;
  return number;
}

std::optional<double> number_in(const Call& call) {
  expect_defined(call.self);
  return call.self.is<Text>() ? parse_number<double>(call) : as_number(call.self);
}

Value to_float(const Call& call) {
  if (const auto number = number_in(call)) return {*number, origin_of(call.self)};
  return call.positional.empty() ? Value{0.0} : call[0];
}

Value to_int(const Call& call) {
  const Origin origin = origin_of(call.self);
  const int64_t base = call[1].is<None>() ? 10 : expect_integer(call[1]);
  if (base < 2 || base > 36) throw Error("{} is not a base from 2 to 36", base);
  if (call.self.is<Huge>()) return call.self;
  if (const auto integer = as_integer(call.self)) return {*integer, origin};
  if (const auto integer = parse_number<int64_t>(call, static_cast<int>(base))) {
    return {*integer, origin};
  }
  const auto number = number_in(call);
  if (number && std::isfinite(*number)) return {truncate(*number), origin};
  return call[0].is<None>() ? Value{0} : call[0];
}

Value absolute(const Call& call) {
  return std::signbit(expect_number(call.self)) ? negate(call.self) : call.self;
}

Value round_to(const Call& call) {
  const int64_t places = call[0].is<None>() ? 0 : expect_integer(call[0]);
  if (places < 0 || places > 300) throw Error("cannot round to {} places", places);
  const std::string_view method = call[1].is<None>() ? "common" : expect_text(call[1]).view();
  const double number = expect_number(call.self);
  if (method == "common") {
    if (!call.self.is<double>()) return call.self;
    // Through decimal digits, as Python does: 2.675 is really below 2.675.
    const std::string digits = fmt::format("{:.{}f}", number, places);
    call.heap.step(digits.size());
    double rounded = number;
    std::from_chars(digits.data(), digits.data() + digits.size(), rounded);
    return {rounded, call.self.origin};
  }
  if (method != "ceil" && method != "floor") throw Error("unknown rounding '{:.100}'", method);
  const double scale = std::pow(10.0, places);
  return {(method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale)) / scale,
          call.self.origin};
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"abs", absolute},
    {"capitalize", in_case<Case::kCapitalized>},
    {"d", default_to, {"default_value", "boolean"}},
    {"default", default_to, {"default_value", "boolean"}},
    {"e", escape},
    {"escape", escape},
    {"float", to_float, {"default"}},
    {"format", format, kAnyArguments},
    {"indent", indent, {"width", "first", "blank"}},
    {"int", to_int, {"default", "base"}},
    {"lower", in_case<Case::kLower>},
    {"replace", replace_all, {"old", "new", "count"}},
    {"round", round_to, {"precision", "method"}},
    {"safe", safe},
    {"string", string},
    {"title", in_case<Case::kTitleFilter>},
    {"tojson", tojson, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", trim, {"chars"}},
    {"upper", in_case<Case::kUpper>},
});

}  // namespace

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(kFilters, name);
  return filter ? filter : find_sequence_filter(name);
}

}  // namespace spillway::jinja
