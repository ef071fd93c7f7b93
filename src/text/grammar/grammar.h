#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <limits>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace spillway::grammar {

// A set of byte strings. It has a meaning only to the Grammar that made it.
using Term = uint32_t;

inline constexpr Term kNothing = 0;  // has no string
inline constexpr Term kEmpty = 1;    // has only the empty one

inline constexpr uint32_t kUnbounded = std::numeric_limits<uint32_t>::max();
inline constexpr int kMaxNesting = 64;
// UTF-8 has no bytes from this one up, so a grammar may use them to stand for control tokens.
inline constexpr uint8_t kFirstReserved = 0xF5;

// Makes terms, and matches them by Brzozowski's derivatives: what may follow a byte is another
// term. Equal terms are one term and derivatives are remembered, so the part of an automaton that
// is visited builds itself. Throws Error rather than grow without bound.
class Grammar {
 public:
  Grammar();

  Term range(uint8_t first, uint8_t last);
  Term one_of(std::string_view bytes);
  Term literal(std::string_view text);
  Term sequence(std::initializer_list<Term> parts);
  Term choice(const std::vector<Term>& options);
  Term optional(Term term) { return choice({term, kEmpty}); }
  Term repeat(Term term, uint32_t min = 0, uint32_t max = kUnbounded);
  // At least one item, in any order: each required one once, each optional one at most once, and
  // `extra` any number of times. No item may have the empty string.
  Term any_order(std::span<const Term> required, std::span<const Term> optional, Term extra,
                 Term separator);
  // The strings of `term` that do not begin with one of `forbidden`.
  Term without(Term term, Term forbidden);
  // The strings of `term` that do not contain one of `forbidden`.
  Term avoiding(Term term, Term forbidden);
  // The same strings, counted as a level towards kMaxNesting.
  Term nested(Term term);

  // For recursion: a term whose body comes later. The body must consume a byte before it recurs.
  Term rule();
  void define(Term rule, Term body);
  // Finds the terms that have no string because their recursion cannot end. Call it once the rules
  // made so far are defined.
  void settle();

  bool is_void(Term term) const { return nodes_[term].is_void; }
  bool has_empty(Term term) const { return nodes_[term].has_empty; }

  // What may follow `byte` in `term`: kNothing if it cannot come first.
  Term next(Term term, uint8_t byte) {
    if (term < rows_.size() && rows_[term] != kUnknown) {
      if (const Term known = cells_[rows_[term] + classes_[byte]]; known != kUnknown) return known;
    }
    return learn(term, byte);
  }
  // One byte of each run that no term tells apart.
  std::span<const uint8_t> distinct_bytes();

  size_t size() const { return nodes_.size(); }
  size_t memory() const;
  // Drops all terms but the first `size` and `term`, and returns the new name of `term`.
  Term shrink(size_t size, Term term);

 private:
  static constexpr uint32_t kUnknown = std::numeric_limits<uint32_t>::max();

  enum class Kind : uint8_t {
    kNone,
    kRange,     // min to max
    kPair,      // a, then b
    kChoice,    // of items
    kRepeat,    // a, min to max times
    kAnyOrder,  // of items, of which the first min are required; a is extra and b the separator
    kWithout,   // a, with b forbidden
    kNested,    // a, which has begun if min is 1
    kRule       // a
  };

  struct Node {
    Kind kind = Kind::kNone;
    bool has_empty = false;
    bool is_void = false;
    uint8_t depth = 0;  // of the nested terms that have begun
    Term a = kNothing;
    Term b = kNothing;
    uint32_t min = 0;
    uint32_t max = 0;
    std::vector<Term> items;

    bool operator==(const Node&) const = default;
  };

  Term pair(Term first, Term second);
  Term intern(Node node);
  size_t slot_of(const Node& node) const;
  void index_nodes();
  bool lacks_strings(const Node& node) const;
  Term copy(Term term, const std::deque<Node>& dropped, size_t kept,
            std::unordered_map<Term, Term>& copies);

  void forget_derivatives();
  Term learn(Term term, uint8_t byte);
  Term derive(const Node& node, uint8_t byte);
  Term derive_any_order(const Node& node, uint8_t byte);

  std::deque<Node> nodes_;   // references to them outlive insertions
  std::vector<Term> slots_;  // a hash table of the nodes, probed linearly
  size_t items_ = 0;         // in all nodes
  size_t settled_ = 0;       // how many nodes

  std::bitset<257> cuts_;          // the bytes at which some range begins, or that follow one
  std::vector<uint8_t> distinct_;  // empty until it is needed
  std::array<uint8_t, 256> classes_{};
  std::vector<uint32_t> rows_;  // per term, where its derivatives lie in cells_
  std::vector<Term> cells_;
};

}  // namespace spillway::grammar
