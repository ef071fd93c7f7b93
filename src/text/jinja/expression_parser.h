#pragma once

#include <cstddef>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace spillway::jinja {

// Recursive descent over jinja2's expression grammar. The nodes belong to the Program.
class ExpressionParser {
 public:
  ExpressionParser(TokenStream& tokens, Program& program) : tokens_(tokens), program_(program) {}

  const Expression* expression();

  // One expression, or several with commas. The head of `if` and `for` has no `a if b else c`.
  const Expression* tuple(bool conditional = true);

  // What `set` and `for` assign to.
  const Expression* target();

  // What follows a |.
  const Expression* filter(const Expression* subject);

  const Expression* constant(const Value& value);

  // The filters and tests so far that do not exist. Under a condition, jinja2 refuses one only
  // when it is reached, and published templates rely on that, so those are taken out again.
  std::vector<const Expression*>& unknown() { return unknown_; }

 private:
  using Kind = Expression::Kind;

  Expression* node(Kind kind, const Expression* subject = nullptr);
  Text name();

  // From the loosest binding to the tightest.
  const Expression* logical(Kind kind);
  const Expression* negation();
  const Expression* comparison();
  const Expression* arithmetic(size_t precedence);
  const Expression* filtered();
  const Expression* unary();
  const Expression* postfix(const Expression* subject);
  const Expression* primary();

  const Expression* test(const Expression* subject);
  const Expression* subscript(const Expression* subject);
  const Expression* word();
  const Expression* number();
  const Expression* collection(Kind kind, std::string_view close);
  Expression* arguments(Expression* call);

  TokenStream& tokens_;
  Program& program_;
  std::vector<const Expression*> unknown_;
};

}  // namespace spillway::jinja
