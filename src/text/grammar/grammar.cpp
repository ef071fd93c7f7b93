#include "text/grammar/grammar.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>
#include <utility>

#include "base/byte_size.h"
#include "base/error.h"

namespace spillway::grammar {
namespace {

constexpr size_t kMaxMemory = 64 * kMiB;

}  // namespace

Grammar::Grammar() : nodes_{{.is_void = true}, {.has_empty = true}} { index_nodes(); }

Term Grammar::range(uint8_t first, uint8_t last) {
  if (first > last) return kNothing;
  if (!cuts_[first] || !cuts_[last + 1]) {
    cuts_.set(first).set(last + 1);
    forget_derivatives();
  }
  return intern({.kind = Kind::kRange, .min = first, .max = last});
}

Term Grammar::one_of(std::string_view bytes) {
  std::vector<Term> options;
  for (const char byte : bytes) options.push_back(range(byte, byte));
  return choice(options);
}

Term Grammar::literal(std::string_view text) {
  Term rest = kEmpty;
  for (const char byte : std::views::reverse(text)) rest = pair(range(byte, byte), rest);
  return rest;
}

Term Grammar::sequence(std::initializer_list<Term> parts) {
  Term rest = kEmpty;
  for (const Term part : std::views::reverse(parts)) rest = pair(part, rest);
  return rest;
}

Term Grammar::pair(Term first, Term second) {
  if (first == kNothing || second == kNothing) return kNothing;
  if (first == kEmpty) return second;
  if (second == kEmpty) return first;
  return intern({.kind = Kind::kPair,
                 .has_empty = has_empty(first) && has_empty(second),
                 .depth = nodes_[first].depth,
                 .a = first,
                 .b = second});
}

Term Grammar::choice(const std::vector<Term>& options) {
  Node node{.kind = Kind::kChoice};
  for (const Term option : options) {
    const Node& part = nodes_[option];
    if (part.is_void) continue;
    node.has_empty = node.has_empty || part.has_empty;
    node.depth = std::max(node.depth, part.depth);
    if (part.kind == Kind::kChoice) {
      std::ranges::copy_if(part.items, std::back_inserter(node.items),
                           [this](Term item) { return !is_void(item); });
    } else {
      node.items.push_back(option);
    }
  }
  std::ranges::sort(node.items);
  node.items.erase(std::ranges::unique(node.items).begin(), node.items.end());
  return node.items.size() == 1 ? node.items[0] : intern(std::move(node));
}

Term Grammar::repeat(Term term, uint32_t min, uint32_t max) {
  if (min > max) return kNothing;
  if (has_empty(term)) min = 0;
  if (max == 0 || (min == 0 && is_void(term))) return kEmpty;
  if (min == 1 && max == 1) return term;
  return intern({.kind = Kind::kRepeat, .has_empty = min == 0, .a = term, .min = min, .max = max});
}

Term Grammar::any_order(std::span<const Term> required, std::span<const Term> optional, Term extra,
                        Term separator) {
  Node node{.kind = Kind::kAnyOrder,
            .a = extra,
            .b = separator,
            .min = static_cast<uint32_t>(required.size()),
            .items = {required.begin(), required.end()}};
  node.items.insert(node.items.end(), optional.begin(), optional.end());
  return intern(std::move(node));
}

Term Grammar::without(Term term, Term forbidden) {
  if (has_empty(forbidden)) return kNothing;
  if (forbidden == kNothing) return term;
  return intern({.kind = Kind::kWithout,
                 .has_empty = has_empty(term),
                 .depth = nodes_[term].depth,
                 .a = term,
                 .b = forbidden});
}

Term Grammar::avoiding(Term term, Term forbidden) {
  return without(term, pair(repeat(range(0x00, 0xFF)), forbidden));
}

Term Grammar::nested(Term term) {
  return intern({.kind = Kind::kNested, .has_empty = has_empty(term), .a = term});
}

Term Grammar::rule() {
  nodes_.push_back({.kind = Kind::kRule});
  return nodes_.size() - 1;
}

void Grammar::define(Term rule, Term body) {
  require(!has_empty(body), "a rule consumes something");
  nodes_[rule].a = body;
  forget_derivatives();
}

void Grammar::settle() {
  const auto fresh = nodes_ | std::views::drop(std::exchange(settled_, nodes_.size()));
  // Each is void until its parts show otherwise.
  for (Node& node : fresh) node.is_void = !node.has_empty;
  for (bool changed = true; changed;) {
    changed = false;
    for (Node& node : fresh) {
      if (!node.is_void || lacks_strings(node)) continue;
      node.is_void = false;
      changed = true;
    }
  }
  forget_derivatives();
}

bool Grammar::lacks_strings(const Node& node) const {
  const auto lacks = [this](Term term) { return is_void(term); };
  if (node.has_empty) return false;
  switch (node.kind) {
    case Kind::kRange:
      return false;
    case Kind::kPair:
      return lacks(node.a) || lacks(node.b);
    case Kind::kChoice:
      return std::ranges::all_of(node.items, lacks);
    case Kind::kAnyOrder:
      return std::ranges::any_of(std::span(node.items).first(node.min), lacks) ||
             (lacks(node.a) && std::ranges::all_of(node.items, lacks));
    default:
      return lacks(node.a);
  }
}

Term Grammar::intern(Node node) {
  if (lacks_strings(node)) return kNothing;
  const size_t slot = slot_of(node);
  if (slots_[slot] != kNothing) return slots_[slot];
  if (memory() > kMaxMemory) {
    throw Error("the reply's grammar takes over {}; simplify the schema", format_bytes(kMaxMemory));
  }
  const Term term = nodes_.size();
  slots_[slot] = term;
  items_ += node.items.size();
  nodes_.push_back(std::move(node));
  if (nodes_.size() > slots_.size() / 2) index_nodes();
  return term;
}

size_t Grammar::slot_of(const Node& node) const {
  auto hash = static_cast<uint64_t>(node.kind);
  const auto mix = [&](uint64_t value) {
    hash = (std::rotl(hash, 23) ^ value) * 0x9E3779B97F4A7C15;
  };
  for (const uint32_t value : {node.a, node.b, node.min, node.max}) mix(value);
  for (const Term item : node.items) mix(item);
  size_t slot = (hash >> 32) & (slots_.size() - 1);
  while (slots_[slot] != kNothing && nodes_[slots_[slot]] != node) {
    slot = (slot + 1) & (slots_.size() - 1);
  }
  return slot;
}

void Grammar::index_nodes() {
  slots_.assign(std::bit_ceil(std::max<size_t>(nodes_.size() * 3, 1024)), kNothing);
  items_ = 0;
  for (Term term = 0; term < nodes_.size(); ++term) {
    items_ += nodes_[term].items.size();
    if (nodes_[term].kind != Kind::kRule) slots_[slot_of(nodes_[term])] = term;
  }
}

size_t Grammar::memory() const {
  return nodes_.size() * sizeof(Node) +
         (items_ + slots_.size() + rows_.size() + cells_.size()) * sizeof(Term);
}

Term Grammar::shrink(size_t size, Term term) {
  const std::deque<Node> dropped(std::move_iterator(nodes_.begin() + static_cast<ptrdiff_t>(size)),
                                 std::move_iterator(nodes_.end()));
  nodes_.resize(size);
  index_nodes();
  forget_derivatives();
  std::unordered_map<Term, Term> copies;
  return copy(term, dropped, size, copies);
}

Term Grammar::copy(Term term, const std::deque<Node>& dropped, size_t kept,
                   std::unordered_map<Term, Term>& copies) {
  if (term < kept) return term;
  if (const auto found = copies.find(term); found != copies.end()) return found->second;
  Node node = dropped[term - kept];
  node.a = copy(node.a, dropped, kept, copies);
  node.b = copy(node.b, dropped, kept, copies);
  for (Term& item : node.items) item = copy(item, dropped, kept, copies);
  return copies[term] = node.kind == Kind::kChoice ? choice(node.items) : intern(std::move(node));
}

void Grammar::forget_derivatives() {
  distinct_.clear();
  rows_.clear();
  cells_.clear();
}

std::span<const uint8_t> Grammar::distinct_bytes() {
  if (!distinct_.empty()) return distinct_;
  for (size_t byte = 0; byte < classes_.size(); ++byte) {
    if (byte == 0 || cuts_[byte]) distinct_.push_back(byte);
    classes_[byte] = distinct_.size() - 1;
  }
  return distinct_;
}

Term Grammar::learn(Term term, uint8_t byte) {
  const Node& node = nodes_[term];
  if (node.is_void) return kNothing;
  const size_t row_size = distinct_bytes().size();
  const Term derived = derive(node, byte);
  // Literals are most of a grammar, and too simple to be worth a row.
  if (nodes_[node.kind == Kind::kPair ? node.a : term].kind == Kind::kRange) return derived;

  if (term >= rows_.size()) rows_.resize(nodes_.size(), kUnknown);
  if (rows_[term] == kUnknown) {
    rows_[term] = cells_.size();
    cells_.resize(cells_.size() + row_size, kUnknown);
  }
  return cells_[rows_[term] + classes_[byte]] = derived;
}

Term Grammar::derive(const Node& node, uint8_t byte) {
  switch (node.kind) {
    case Kind::kNone:
      return kNothing;
    case Kind::kRange:
      return node.min <= byte && byte <= node.max ? kEmpty : kNothing;
    case Kind::kPair: {
      const Term within = pair(next(node.a, byte), node.b);
      const Term past = has_empty(node.a) ? next(node.b, byte) : kNothing;
      return past == kNothing ? within : choice({within, past});
    }
    case Kind::kChoice: {
      std::vector<Term> options;
      for (const Term item : node.items) {
        if (const Term rest = next(item, byte); rest != kNothing) options.push_back(rest);
      }
      return choice(options);
    }
    case Kind::kRepeat: {
      const Term rest = next(node.a, byte);
      if (rest == kNothing) return kNothing;
      const uint32_t max = node.max == kUnbounded ? kUnbounded : node.max - 1;
      return pair(rest, repeat(node.a, std::max(node.min, 1U) - 1, max));
    }
    case Kind::kAnyOrder:
      return derive_any_order(node, byte);
    case Kind::kWithout:
      return without(next(node.a, byte), next(node.b, byte));
    case Kind::kNested: {
      const Term rest = next(node.a, byte);
      if (rest == kEmpty) return kEmpty;
      if (nodes_[rest].depth == kMaxNesting) return kNothing;
      return intern({.kind = Kind::kNested,
                     .has_empty = has_empty(rest),
                     .depth = static_cast<uint8_t>(nodes_[rest].depth + 1),
                     .a = rest,
                     .min = 1});
    }
    case Kind::kRule:
      return next(node.a, byte);
  }
  throw std::logic_error("unknown kind of term");
}

Term Grammar::derive_any_order(const Node& node, uint8_t byte) {
  std::vector<Term> options;
  // The last round is for the extra item.
  for (size_t i = 0; i <= node.items.size(); ++i) {
    const Term rest = next(i < node.items.size() ? node.items[i] : node.a, byte);
    if (rest == kNothing) continue;
    Node others = node;
    if (i < node.items.size()) others.items.erase(others.items.begin() + static_cast<ptrdiff_t>(i));
    if (i < node.min) --others.min;
    const bool may_end = others.min == 0;
    const Term more = pair(node.b, intern(std::move(others)));
    options.push_back(pair(rest, may_end ? optional(more) : more));
  }
  return choice(options);
}

}  // namespace spillway::grammar
