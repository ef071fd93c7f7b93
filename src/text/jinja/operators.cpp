#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/jinja/compare.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace spillway::jinja {
namespace {

// Holds any sum or product of two int64_t.
using Wide = __int128;

[[noreturn]] void fail_overflow() { throw Error("an integer does not fit in 64 bits"); }

int64_t narrow(Wide value) {
  if (value < INT64_MIN || value > INT64_MAX) fail_overflow();
  return static_cast<int64_t>(value);
}

// Applies `compute` to two Wide if both sides are integers, and otherwise to two doubles.
template <typename Compute>
Value arithmetic(std::string_view symbol, const Value& a, const Value& b, Compute compute) {
  if (a.is<Huge>() || b.is<Huge>()) fail_overflow();
  const Origin origin = combine(a.origin, b.origin);
  if (const auto x = as_integer(a), y = as_integer(b); x && y) {
    return {narrow(compute(Wide{*x}, Wide{*y})), origin};
  }
  if (const auto x = as_number(a), y = as_number(b); x && y) return {compute(*x, *y), origin};
  expect_defined(a);
  expect_defined(b);
  throw Error("cannot apply {} to {} and {}", symbol, type_name(a), type_name(b));
}

void check_divisor(const Value& divisor) {
  if (as_number(divisor) == 0.0) throw Error("division by zero");
}

Wide truncated_remainder(Wide x, Wide y) { return x % y; }
double truncated_remainder(double x, double y) { return std::fmod(x, y); }

// Has the sign of the divisor.
template <typename Number>
Number floored_remainder(Number x, Number y) {
  const Number rest = truncated_remainder(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

Wide floored_quotient(Wide x, Wide y) { return (x - floored_remainder(x, y)) / y; }
double floored_quotient(double x, double y) {
  return std::copysign(std::round((x - floored_remainder(x, y)) / y), x / y);
}

double raise(double base, double exponent) { return std::pow(base, exponent); }

Wide raise(Wide base, Wide exponent) {
  Wide result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = narrow(result * base);
    if (exponent > 1) base = narrow(base * base);
  }
  return result;
}

Value add(Heap& heap, const Value& a, const Value& b) {
  if (const auto *x = a.get<Text>(), *y = b.get<Text>(); x && y) {
    if (!x->markup && !y->markup) return {heap.concatenate(*x, *y)};
    Text sum = heap.concatenate(escape_html(heap, *x), escape_html(heap, *y));
    sum.markup = true;
    return {sum};
  }
  if (const auto *x = a.get<List>(), *y = b.get<List>(); x && y && x->kind == y->kind) {
    return {heap.concatenate(*x, *y), combine(a.origin, b.origin)};
  }
  return arithmetic("+", a, b, [](auto x, auto y) { return x + y; });
}

Value subtract(Heap& /*heap*/, const Value& a, const Value& b) {
  return arithmetic("-", a, b, [](auto x, auto y) { return x - y; });
}

Value repeat(Heap& heap, const Value& sequence, int64_t times) {
  if (const auto* list = sequence.get<List>()) {
    ListBuilder out(heap);
    for (; times > 0 && list->size > 0; --times) {
      for (size_t i = 0; i < list->size; ++i) out.append((*list)[i]);
    }
    return {out.finish(list->kind), sequence.origin};
  }
  const Text text = expect_text(sequence);
  TextBuilder out(heap);
  for (; times > 0 && !text.empty(); --times) out.append(text);
  return {out.finish()};
}

Value multiply(Heap& heap, const Value& a, const Value& b) {
  if (a.is<Text>() || a.is<List>()) return repeat(heap, a, expect_integer(b));
  if (b.is<Text>() || b.is<List>()) return repeat(heap, b, expect_integer(a));
  return arithmetic("*", a, b, [](auto x, auto y) { return x * y; });
}

Value divide(Heap& /*heap*/, const Value& a, const Value& b) {
  check_divisor(b);
  return {expect_number(a) / expect_number(b), combine(a.origin, b.origin)};
}

Value floor_divide(Heap& /*heap*/, const Value& a, const Value& b) {
  check_divisor(b);
  return arithmetic("//", a, b, [](auto x, auto y) { return floored_quotient(x, y); });
}

Value modulo(Heap& heap, const Value& a, const Value& b) {
  if (const auto* pattern = a.get<Text>()) return {format_percent(heap, *pattern, b)};
  check_divisor(b);
  return arithmetic("%", a, b, [](auto x, auto y) { return floored_remainder(x, y); });
}

Value power(Heap& /*heap*/, const Value& a, const Value& b) {
  Value exponent = b;
  if (expect_number(b) < 0) {
    check_divisor(a);
    exponent.data = expect_number(b);
  }
  return arithmetic("**", a, exponent, [](auto x, auto y) { return raise(x, y); });
}

Value join_as_text(Heap& heap, const Value& a, const Value& b) {
  return {heap.concatenate(to_text(heap, a), to_text(heap, b))};
}

template <bool Expected>
Value equals(Heap& heap, const Value& a, const Value& b) {
  return {equal(heap, a, b) == Expected};
}

template <bool (*Holds)(std::partial_ordering)>
Value ordered(Heap& heap, const Value& a, const Value& b) {
  return {Holds(order(heap, a, b))};
}

template <bool Expected>
Value is_in(Heap& heap, const Value& a, const Value& b) {
  return {contains(heap, b, a) == Expected};
}

struct NamedOperator {
  std::string_view symbol;
  Operator apply;
};

constexpr auto kOperators = std::to_array<NamedOperator>({
    {"==", equals<true>},
    {"!=", equals<false>},
    {"<", ordered<std::is_lt>},
    {"<=", ordered<std::is_lteq>},
    {">", ordered<std::is_gt>},
    {">=", ordered<std::is_gteq>},
    {"in", is_in<true>},
    {"not in", is_in<false>},
    {"+", add},
    {"-", subtract},
    {"*", multiply},
    {"/", divide},
    {"//", floor_divide},
    {"%", modulo},
    {"**", power},
    {"~", join_as_text},
});

}  // namespace

Operator binary_operator(std::string_view symbol) {
  const auto* found = std::ranges::find(kOperators, symbol, &NamedOperator::symbol);
  require(found != kOperators.end(), "the operator exists");
  return found->apply;
}

Value negate(const Value& value) {
  if (value.is<Huge>()) fail_overflow();
  if (const auto integer = as_integer(value)) return {narrow(-Wide{*integer}), value.origin};
  return {-expect_number(value), value.origin};
}

int64_t truncate(double number) {
  if (number >= -0x1p63 && number < 0x1p63) return static_cast<int64_t>(number);
  throw Error("{} does not fit in a 64-bit integer", number);
}

}  // namespace spillway::jinja
