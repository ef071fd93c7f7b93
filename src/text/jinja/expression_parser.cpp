#include "text/jinja/expression_parser.h"

#include <array>
#include <charconv>
#include <string>

#include "text/jinja/builtin.h"

namespace spillway::jinja {
namespace {

using Symbols = std::array<std::string_view, 7>;

constexpr Symbols kComparisons{"==", "!=", "<", "<=", ">", ">=", "in"};

// From the loosest to the tightest. Unlike Python's, ** groups from the left.
constexpr std::array kPrecedence{Symbols{"+", "-"}, Symbols{"~"}, Symbols{"*", "/", "//", "%"},
                                 Symbols{"**"}};

bool at_any(const TokenStream& tokens, const Symbols& symbols) {
  return std::ranges::any_of(symbols, [&](std::string_view symbol) { return tokens.at(symbol); });
}

template <typename Number>
std::optional<Number> parse(std::string_view digits) {
  Number number{};
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return result.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

}  // namespace

Expression* ExpressionParser::node(Kind kind, const Expression* subject) {
  return &program_.expressions.emplace_back(Expression{kind, tokens_.peek().line, subject});
}

Text ExpressionParser::name() { return program_.literal(tokens_.expect_name()); }

const Expression* ExpressionParser::constant(const Value& value) {
  Expression* result = node(Kind::kConstant);
  result->constant = value;
  return result;
}

const Expression* ExpressionParser::tuple(bool conditional) {
  const auto item = [&] { return conditional ? expression() : logical(Kind::kOr); };
  const Expression* first = item();
  if (!tokens_.at(",")) return first;
  Expression* result = node(Kind::kTuple);
  result->operands.push_back(first);
  while (tokens_.accept(",") && !at_any(tokens_, {")", "}}", "%}"})) {
    result->operands.push_back(item());
  }
  return result;
}

const Expression* ExpressionParser::target() {
  const TokenStream::Level level(tokens_);
  Expression* targets = node(Kind::kTuple);
  do {
    if (tokens_.accept("(")) {
      targets->operands.push_back(target());
      tokens_.expect(")");
      continue;
    }
    Expression* one = node(Kind::kVariable);
    one->name = name();
    if (tokens_.accept(".")) {
      one = node(Kind::kAttribute, one);
      one->name = name();
    }
    targets->operands.push_back(one);
  } while (tokens_.accept(","));
  return targets->operands.size() == 1 ? targets->operands[0] : targets;
}

const Expression* ExpressionParser::expression() {
  const TokenStream::Level level(tokens_);
  const size_t unknown_before = unknown_.size();
  const Expression* result = logical(Kind::kOr);
  while (tokens_.accept("if")) {
    Expression* choice = node(Kind::kConditional, logical(Kind::kOr));
    choice->operands = {result, tokens_.accept("else") ? expression() : constant({})};
    result = choice;
    unknown_.resize(unknown_before);
  }
  return result;
}

const Expression* ExpressionParser::logical(Kind kind) {
  const std::string_view keyword = kind == Kind::kOr ? "or" : "and";
  const auto operand = [&] { return kind == Kind::kOr ? logical(Kind::kAnd) : negation(); };
  const Expression* first = operand();
  if (!tokens_.at(keyword)) return first;
  Expression* chain = node(kind, first);
  while (tokens_.accept(keyword)) chain->operands.push_back(operand());
  return chain;
}

const Expression* ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const TokenStream::Level level(tokens_);
  return node(Kind::kNot, negation());
}

const Expression* ExpressionParser::comparison() {
  const auto at_comparison = [&] {
    return at_any(tokens_, kComparisons) || (tokens_.at("not") && tokens_.at("in", 1));
  };
  const Expression* first = arithmetic(0);
  if (!at_comparison()) return first;
  Expression* chain = node(Kind::kComparison, first);
  while (at_comparison()) {
    const std::string prefix = tokens_.accept("not") ? "not " : "";
    chain->operators.push_back(binary_operator(prefix + tokens_.next().text));
    chain->operands.push_back(arithmetic(0));
  }
  return chain;
}

const Expression* ExpressionParser::arithmetic(size_t precedence) {
  if (precedence == kPrecedence.size()) return filtered();
  const Expression* first = arithmetic(precedence + 1);
  if (!at_any(tokens_, kPrecedence[precedence])) return first;
  Expression* chain = node(Kind::kArithmetic, first);
  while (at_any(tokens_, kPrecedence[precedence])) {
    chain->operators.push_back(binary_operator(tokens_.next().text));
    chain->operands.push_back(arithmetic(precedence + 1));
  }
  return chain;
}

const Expression* ExpressionParser::filtered() {
  for (const Expression* result = unary();;) {
    if (tokens_.accept("|")) {
      result = filter(result);
    } else if (tokens_.accept("is")) {
      result = tokens_.accept("not") ? node(Kind::kNot, test(result)) : test(result);
    } else {
      return result;
    }
  }
}

const Expression* ExpressionParser::unary() {
  if (!tokens_.at("-") && !tokens_.at("+")) return postfix(primary());
  const TokenStream::Level level(tokens_);
  const bool minus = tokens_.next().text == "-";
  return minus ? node(Kind::kNegate, unary()) : unary();
}

const Expression* ExpressionParser::postfix(const Expression* subject) {
  while (true) {
    if (tokens_.at("(")) {
      subject = arguments(node(Kind::kCall, subject));
    } else if (tokens_.accept("[")) {
      subject = subscript(subject);
    } else if (!tokens_.accept(".")) {
      return subject;
    } else if (tokens_.at(Token::Kind::kNumber)) {
      Expression* item = node(Kind::kItem, subject);
      item->operands.push_back(number());
      subject = item;
    } else {
      Expression* attribute = node(Kind::kAttribute, subject);
      attribute->name = name();
      subject = attribute;
    }
  }
}

const Expression* ExpressionParser::primary() {
  if (tokens_.at(Token::Kind::kName)) return word();
  if (tokens_.at(Token::Kind::kNumber)) return number();
  if (tokens_.at(Token::Kind::kString)) {
    std::string text;
    while (tokens_.at(Token::Kind::kString)) text += tokens_.next().text;
    return constant({program_.literal(text)});
  }
  if (tokens_.accept("[")) return collection(Kind::kList, "]");
  if (tokens_.accept("{")) return collection(Kind::kDict, "}");
  if (!tokens_.accept("(")) tokens_.fail_expected("an expression");
  const Expression* inner = tokens_.at(")") ? node(Kind::kTuple) : tuple();
  tokens_.expect(")");
  return inner;
}

const Expression* ExpressionParser::filter(const Expression* subject) {
  Expression* result = node(Kind::kFilter, subject);
  result->name = name();
  result->builtin = find_filter(result->name.view());
  if (!result->builtin) unknown_.push_back(result);
  return tokens_.at("(") ? arguments(result) : result;
}

const Expression* ExpressionParser::test(const Expression* subject) {
  Expression* result = node(Kind::kTest, subject);
  result->name = name();
  result->builtin = find_test(result->name.view());
  if (!result->builtin) unknown_.push_back(result);
  if (tokens_.at("(")) return arguments(result);
  // One argument needs no brackets: `n is divisibleby 3`.
  const bool has_argument = tokens_.at(Token::Kind::kSymbol)
                                ? at_any(tokens_, {"[", "{"})
                                : !at_any(tokens_, {"and", "or", "if", "else"});
  if (has_argument) result->operands.push_back(postfix(primary()));
  return result;
}

const Expression* ExpressionParser::subscript(const Expression* subject) {
  const auto bound = [&] {
    return at_any(tokens_, {":", "]"}) ? constant({None{}}) : expression();
  };
  Expression* result = node(Kind::kItem, subject);
  result->operands.push_back(tokens_.at(":") ? bound() : expression());
  if (tokens_.accept(":")) {
    result->kind = Kind::kSlice;
    result->operands.push_back(bound());
    result->operands.push_back(tokens_.accept(":") ? bound() : constant({None{}}));
  }
  tokens_.expect("]");
  return result;
}

const Expression* ExpressionParser::word() {
  if (tokens_.accept("true") || tokens_.accept("True")) return constant({true});
  if (tokens_.accept("false") || tokens_.accept("False")) return constant({false});
  if (tokens_.accept("none") || tokens_.accept("None")) return constant({None{}});
  Expression* variable = node(Kind::kVariable);
  variable->name = name();
  return variable;
}

const Expression* ExpressionParser::number() {
  const std::string& digits = tokens_.next().text;
  if (digits.find_first_of(".eE") != std::string::npos) {
    if (const auto value = parse<double>(digits)) return constant({*value});
  } else if (const auto value = parse<int64_t>(digits)) {
    return constant({*value});
  }
  tokens_.fail(fmt::format("the number {:.40} does not fit in 64 bits", digits));
}

const Expression* ExpressionParser::collection(Kind kind, std::string_view close) {
  Expression* result = node(kind);
  while (!tokens_.accept(close)) {
    result->operands.push_back(expression());
    if (kind == Kind::kDict) {
      tokens_.expect(":");
      result->operands.push_back(expression());
    }
    if (!tokens_.at(close)) tokens_.expect(",");
  }
  return result;
}

Expression* ExpressionParser::arguments(Expression* call) {
  tokens_.expect("(");
  while (!tokens_.accept(")")) {
    if (call->operands.size() + call->keywords.size() == kMaxArguments) {
      tokens_.fail(fmt::format("a call has more than {} arguments", kMaxArguments));
    }
    if (at_any(tokens_, {"*", "**"})) tokens_.fail("arguments with * or ** are not supported");
    if (tokens_.at("=", 1) || !call->keywords.empty()) {
      const Text keyword = name();
      tokens_.expect("=");
      call->keywords.push_back({keyword, expression()});
    } else {
      call->operands.push_back(expression());
    }
    if (!tokens_.at(")")) tokens_.expect(",");
  }
  return call;
}

}  // namespace spillway::jinja
