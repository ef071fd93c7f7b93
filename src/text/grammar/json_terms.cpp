#include "text/grammar/json_terms.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/grammar/characters.h"
#include "text/grammar/numbers.h"

namespace spillway::grammar {
namespace {

constexpr uint32_t kMaxIndent = 40;

}  // namespace

JsonTerms::JsonTerms(Grammar& grammar, Term token) : grammar_(grammar), token_(token) {
  Grammar& g = grammar;
  const Term line = g.sequence({g.literal("\n"), g.repeat(g.one_of(" \t"), 0, kMaxIndent)});
  space_ = g.choice({kEmpty, g.literal(" "), line});
  comma_ = g.sequence({g.literal(","), space_});
  colon_ = g.sequence({g.literal(":"), space_});
  any_character_ = json_character(g, Characters::all());
  any_bare_character_ = bare_character(g, Characters::all());
  any_value_ = g.rule();
  any_object_ = object({.others = any_value_});
  g.define(any_value_, g.choice({any_object_, array({}, any_value_, {}), quoted(text({}, false)),
                                 json_number(g, false, {}), g.literal("true"), g.literal("false"),
                                 g.literal("null")}));
}

Term JsonTerms::text(Count length, bool bare) {
  // A token's length is not known, so it could break an upper limit.
  const Term token = length.max == kUnbounded ? token_ : kNothing;
  const Term unit = grammar_.choice({bare ? any_bare_character_ : any_character_, token});
  return grammar_.repeat(unit, length.min, length.max);
}

Term JsonTerms::quoted(Term characters) {
  const Term quote = grammar_.literal("\"");
  return grammar_.sequence({quote, characters, quote});
}

Term JsonTerms::constant(const Json& value) {
  if (!value.is_structured()) return grammar_.literal(value.dump());
  Members<Term> members;
  std::vector<Term> items;
  for (const auto& [name, item] : value.items()) {
    items.push_back(constant(item));
    members.listed.push_back({name, items.back(), true});
  }
  if (value.is_object()) return object(members);
  return array(items, kNothing, {static_cast<uint32_t>(items.size())});
}

Term JsonTerms::member(const std::string& name, Term value) {
  return grammar_.sequence({constant(name), colon_, value});
}

Term JsonTerms::object(const Members<Term>& members) {
  std::vector<Term> required;
  std::vector<Term> optional;
  std::vector<Term> keys;
  for (const auto& [name, value, is_required] : members.listed) {
    (is_required ? required : optional).push_back(member(name, value));
    keys.push_back(constant(name));
  }
  Term other_key = quoted(text({}, false));
  if (!keys.empty() && members.others != kNothing) {
    // An escape could spell a listed name in another way.
    const Term unescaped = bare_character(grammar_, Characters::all_but("\"\\").minus({{0, 0x1F}}));
    other_key = grammar_.without(quoted(grammar_.repeat(unescaped)), grammar_.choice(keys));
  }
  const Term other = grammar_.sequence({other_key, colon_, members.others});
  return bracketed("{}", grammar_.any_order(required, optional, other, comma_), required.empty());
}

Term JsonTerms::array(std::span<const Term> first_items, Term other_items, Count count) {
  if (count.min > count.max) return kNothing;
  if (count.max == 0) return bracketed("[]", kNothing, true);
  if (first_items.empty()) first_items = {&other_items, 1};
  const uint32_t listed = std::min<size_t>(first_items.size(), count.max);
  Term rest = grammar_.repeat(grammar_.sequence({comma_, other_items}),
                              std::max(count.min, listed) - listed,
                              count.max == kUnbounded ? kUnbounded : count.max - listed);
  for (size_t i = listed - 1; i > 0; --i) {
    rest = grammar_.sequence({comma_, first_items[i], rest});
    if (i >= count.min) rest = grammar_.optional(rest);
  }
  return bracketed("[]", grammar_.sequence({first_items[0], rest}), count.min == 0);
}

Term JsonTerms::bracketed(std::string_view brackets, Term content, bool may_be_empty) {
  const Term inside = grammar_.sequence({content, space_});
  return grammar_.nested(grammar_.sequence({grammar_.literal(brackets.substr(0, 1)), space_,
                                            may_be_empty ? grammar_.optional(inside) : inside,
                                            grammar_.literal(brackets.substr(1))}));
}

}  // namespace spillway::grammar
