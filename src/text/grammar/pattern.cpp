#include "text/grammar/pattern.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "text/grammar/schema_error.h"
#include "text/tokenizer/unicode.h"

namespace spillway::grammar {
namespace {

constexpr size_t kMaxPatternBytes = 2000;
constexpr int kMaxGroupDepth = 32;

uint32_t saturated(uint64_t count) { return std::min<uint64_t>(count, kUnbounded); }

struct Piece {
  Term term = kEmpty;
  Count length{0, 0};
  Term unit = kNothing;  // the one character that it repeats, if that is all it does
};

Characters only(int32_t code) { return {{code, code}}; }

std::optional<Characters> class_escape(int32_t letter) {
  switch (letter) {
    case 'd':
      return Characters{{'0', '9'}};
    case 'w':
      return Characters{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    case 's':
      return Characters{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                        {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                        {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    default:
      return std::nullopt;
  }
}

class PatternParser {
 public:
  PatternParser(Grammar& grammar, std::string_view pattern,
                FunctionRef<Term(const Characters&)> spell)
      : grammar_(grammar), rest_(pattern), spell_(spell) {}

  Term parse(Count length) {
    const Term any = spell_(Characters::all());
    const Piece anything{grammar_.repeat(any), {}, any};
    std::vector<Term> options;
    do {
      const bool from_start = eat("^");
      std::vector<Piece> pieces = read_sequence(0);
      if (!from_start) pieces.insert(pieces.begin(), anything);
      if (!eat("$")) pieces.push_back(anything);
      options.push_back(fit(pieces, length));
    } while (eat("|"));
    if (!rest_.empty()) refuse("an anchor or a bracket out of place");
    return grammar_.choice(options);
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) {
    throw SchemaError(R"("pattern" with {} is not supported)", what);
  }

  bool eat(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  int32_t take_character() {
    if (rest_.empty()) refuse("an unfinished end");
    const Character character = first_character(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  // Of exactly `digits` digits, if that is given.
  uint32_t take_number(int base, size_t digits = std::string_view::npos) {
    const std::string_view text = rest_.substr(0, digits);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
    const size_t size = end - text.begin();
    if (error != std::errc() || (digits != std::string_view::npos && size != digits)) {
      refuse("a malformed count or code");
    }
    rest_.remove_prefix(size);
    return number;
  }

  Piece join(const std::vector<Piece>& pieces) {
    if (pieces.size() == 1) return pieces[0];
    Piece whole;
    for (const Piece& piece : std::views::reverse(pieces)) {
      whole.term = grammar_.sequence({piece.term, whole.term});
      whole.length = {saturated(uint64_t{whole.length.min} + piece.length.min),
                      saturated(uint64_t{whole.length.max} + piece.length.max)};
    }
    return whole;
  }

  Term fit(std::vector<Piece>& pieces, Count length) {
    const Piece whole = join(pieces);
    if (length.min <= whole.length.min && whole.length.max <= length.max) return whole.term;
    if (length.max < whole.length.min || whole.length.max < length.min) return kNothing;

    const auto varies = [](const Piece& piece) { return piece.length.min != piece.length.max; };
    const auto elastic = std::ranges::find_if(pieces, varies);
    if (std::ranges::count_if(pieces, varies) != 1 || elastic->unit == kNothing) {
      refuse(R"(several parts of varying length, beside "minLength" or "maxLength",)");
    }
    const uint32_t fixed = whole.length.min - elastic->length.min;
    const uint32_t room = length.max == kUnbounded ? kUnbounded : length.max - fixed;
    elastic->term = grammar_.repeat(elastic->unit, std::max(length.min, whole.length.min) - fixed,
                                    std::min(elastic->length.max, room));
    return join(pieces).term;
  }

  std::vector<Piece> read_sequence(int depth) {
    std::vector<Piece> pieces;
    while (!rest_.empty() && rest_.find_first_of("|)$") != 0) {
      Piece piece = read_atom(depth);
      if (const std::optional<Count> times = read_quantifier()) {
        eat("?");  // laziness changes which match is found, not whether one is
        const bool single = piece.length.min == 1 && piece.length.max == 1;
        piece = {grammar_.repeat(piece.term, times->min, times->max),
                 {saturated(uint64_t{piece.length.min} * times->min),
                  saturated(uint64_t{piece.length.max} * times->max)},
                 single ? piece.term : kNothing};
      }
      pieces.push_back(piece);
    }
    return pieces;
  }

  std::optional<Count> read_quantifier() {
    if (eat("*")) return Count{};
    if (eat("+")) return Count{1};
    if (eat("?")) return Count{0, 1};
    if (!eat("{")) return std::nullopt;
    Count times{take_number(10)};
    if (eat(",}")) return times;
    times.max = eat(",") ? take_number(10) : times.min;
    if (!eat("}") || times.min > times.max) refuse("a malformed count");
    return times;
  }

  Piece read_atom(int depth) {
    if (eat("(")) return read_group(depth + 1);
    if (rest_.find_first_of("^*+?{") == 0) refuse("an anchor or a quantifier out of place");
    if (eat(".")) return {spell_(Characters::all_but("\n\r").minus({{0x2028, 0x2029}})), {1, 1}};
    return {spell_(eat("[") ? read_class() : read_character()), {1, 1}};
  }

  Piece read_group(int depth) {
    if (depth > kMaxGroupDepth) refuse(fmt::format("groups over {} deep", kMaxGroupDepth));
    if (eat("?") && !eat(":")) refuse("lookaround, flags or a named group");
    Piece group = join(read_sequence(depth));
    while (eat("|")) {
      const Piece option = join(read_sequence(depth));
      group = {grammar_.choice({group.term, option.term}),
               {std::min(group.length.min, option.length.min),
                std::max(group.length.max, option.length.max)}};
    }
    if (!eat(")")) refuse("an anchor or a bracket out of place");
    return group;
  }

  Characters read_class() {
    const auto is_single = [](std::span<const Characters::Range> end) {
      return end.size() == 1 && end[0].first == end[0].last;
    };
    const bool negated = eat("^");
    Characters members;
    while (!eat("]")) {
      const Characters first = read_character();
      members.add(first);
      if (rest_.starts_with("-]") || !eat("-")) continue;
      const Characters last = read_character();
      members.add(last);
      // Beside a class, as in [\w-.], the dash stands for itself.
      Characters::Range range{'-', '-'};
      if (is_single(first.ranges()) && is_single(last.ranges())) {
        range = {first.ranges()[0].first, last.ranges()[0].first};
      }
      if (range.first > range.last) refuse("a backward range");
      members.add({range});
    }
    return negated ? members.complement() : members;
  }

  Characters read_character() {
    if (!eat("\\")) return only(take_character());
    if (eat("x")) return only(static_cast<int32_t>(take_number(16, 2)));
    if (eat("u")) {
      const auto code = static_cast<int32_t>(take_number(16, 4));
      if (code >= 0xD800 && code <= 0xDFFF) refuse("a surrogate");
      return only(code);
    }
    const int32_t code = take_character();
    if (code >= 0x80 || std::isalnum(code) == 0) return only(code);
    if (const auto members = class_escape(std::tolower(code))) {
      return std::isupper(code) != 0 ? members->complement() : *members;
    }
    const size_t control = std::string_view("tnvfr").find(static_cast<char>(code));
    if (control == std::string_view::npos) refuse(fmt::format("\\{:c}", static_cast<char>(code)));
    return only('\t' + static_cast<int32_t>(control));
  }

  Grammar& grammar_;
  std::string_view rest_;
  FunctionRef<Term(const Characters&)> spell_;
};

}  // namespace

Term compile_pattern(Grammar& grammar, std::string_view pattern, Count length,
                     FunctionRef<Term(const Characters&)> spell) {
  if (pattern.size() > kMaxPatternBytes) {
    throw SchemaError(R"("pattern" is longer than {} bytes)", kMaxPatternBytes);
  }
  return PatternParser(grammar, pattern, spell).parse(length);
}

std::optional<std::string_view> format_pattern(std::string_view format) {
  // RFC 3339, without the year 0 and leap seconds, which many readers refuse.
  static const auto patterns = [] {
    const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
    const std::string date =
        R"(((000[1-9]|00[1-9]\d|0[1-9]\d\d|[1-9]\d{3})-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8]))"
        R"(|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\d\d)" +
        fourth + "|" + fourth + "00)-02-29)";
    const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
    return std::map<std::string_view, std::string>{
        {"date", "^" + date + "$"},
        {"time", "^" + time + "$"},
        {"date-time", "^" + date + "T" + time + "$"},
        {"uuid", R"(^[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}$)"}};
  }();
  const auto found = patterns.find(format);
  if (found == patterns.end()) return std::nullopt;
  return found->second;
}

}  // namespace spillway::grammar
