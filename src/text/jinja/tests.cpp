// What can follow `is`.

#include "text/jinja/builtin.h"
#include "text/jinja/compare.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace spillway::jinja {
namespace {

template <typename... Types>
Value has_type(const Call& call) {
  return {(call.self.is<Types>() || ...)};
}

Value defined(const Call& call) { return {!call.self.is<Undefined>()}; }

template <bool Expected>
Value is_flag(const Call& call) {
  const auto* flag = call.self.get<bool>();
  return {flag && *flag == Expected};
}

Value sequence(const Call& call) {
  const auto* list = call.self.get<List>();
  if (list) return {list->kind != List::Kind::kGenerator};
  return has_type<Undefined, Text, const Dict*>(call);
}

template <Case Style>
Value in_case(const Call& call) {
  return {has_case(call.heap, call.text(), Style)};
}

template <char... Symbol>
Value holds(const Call& call) {
  constexpr std::array kSymbol{Symbol...};
  return binary_operator({kSymbol.data(), kSymbol.size()})(call.heap, call.self, call[0]);
}

Value leaves(const Call& call, const Value& divisor, int64_t rest) {
  return {equal(call.heap, binary_operator("%")(call.heap, call.self, divisor), {rest})};
}

Value even(const Call& call) { return leaves(call, {2}, 0); }
Value odd(const Call& call) { return leaves(call, {2}, 1); }
Value divisible(const Call& call) { return leaves(call, call[0], 0); }

// Identity is kept for the values that templates ask about: none, true and false.
Value same(const Call& call) {
  return {call.self.data.index() == call[0].data.index() && equal(call.heap, call.self, call[0])};
}

constexpr auto kTests = std::to_array<Builtin>({
    {"boolean", has_type<bool>},
    {"callable", has_type<Undefined, Function, Macro, LoopVariable>},
    {"defined", defined},
    {"divisibleby", divisible, {"num"}},
    {"even", even},
    {"false", is_flag<false>},
    {"float", has_type<double>},
    {"in", holds<'i', 'n'>, {"seq"}},
    {"integer", has_type<int64_t, Huge>},
    {"iterable", has_type<Undefined, Text, List, const Dict*>},
    {"lower", in_case<Case::kLower>},
    {"mapping", has_type<const Dict*>},
    {"none", has_type<None>},
    {"number", has_type<bool, int64_t, Huge, double>},
    {"odd", odd},
    {"sameas", same, {"other"}},
    {"sequence", sequence},
    {"string", has_type<Text>},
    {"true", is_flag<true>},
    {"undefined", has_type<Undefined>},
    {"upper", in_case<Case::kUpper>},

    {"==", holds<'=', '='>, {"other"}},
    {"eq", holds<'=', '='>, {"other"}},
    {"equalto", holds<'=', '='>, {"other"}},
    {"!=", holds<'!', '='>, {"other"}},
    {"ne", holds<'!', '='>, {"other"}},
    {"<", holds<'<'>, {"other"}},
    {"lt", holds<'<'>, {"other"}},
    {"lessthan", holds<'<'>, {"other"}},
    {"<=", holds<'<', '='>, {"other"}},
    {"le", holds<'<', '='>, {"other"}},
    {">", holds<'>'>, {"other"}},
    {"gt", holds<'>'>, {"other"}},
    {"greaterthan", holds<'>'>, {"other"}},
    {">=", holds<'>', '='>, {"other"}},
    {"ge", holds<'>', '='>, {"other"}},
});

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace spillway::jinja
