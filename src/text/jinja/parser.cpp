#include "text/jinja/parser.h"

#include <initializer_list>
#include <utility>

#include "text/jinja/expression_parser.h"

namespace spillway::jinja {
namespace {

class Parser {
 public:
  Parser(std::string_view source, Program& program)
      : tokens_(source), program_(program), expressions_(tokens_, program) {}

  void run() {
    while (!tokens_.at(Token::Kind::kEnd)) program_.body.push_back(statement());
    if (expressions_.unknown().empty()) return;
    const Expression& first = *expressions_.unknown().front();
    throw Error("line {}: unknown {} '{:.100}'", first.line,
                first.kind == Expression::Kind::kTest ? "test" : "filter", first.name.view());
  }

 private:
  using Kind = Statement::Kind;

  Statement statement() {
    Statement result{Kind::kPrint, tokens_.peek().line};
    if (tokens_.at(Token::Kind::kText)) {
      result.value = expressions_.constant({program_.literal(tokens_.next().text)});
    } else if (tokens_.accept("{{")) {
      result.value = expressions_.tuple();
      tokens_.expect("}}");
    } else {
      tokens_.expect("{%");
      parse_tag(result);
      tokens_.expect("%}");
    }
    return result;
  }

  void parse_tag(Statement& result) {
    const std::string_view tag = tokens_.expect_name();
    if (tag == "if") {
      parse_if(result);
    } else if (tag == "for") {
      parse_for(result);
    } else if (tag == "set") {
      parse_set(result);
    } else if (tag == "macro") {
      parse_macro(result);
    } else if (tag == "filter") {
      result.filters.push_back(expressions_.filter(nullptr));
      parse_capture(result, "endfilter");
    } else if (tag == "generation") {  // marks the assistant's text, for training
      parse_capture(result, "endgeneration");
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) tokens_.fail(fmt::format("'{}' is outside a loop", tag));
      result.kind = tag == "break" ? Kind::kBreak : Kind::kContinue;
    } else {
      tokens_.fail(fmt::format("unknown or misplaced tag '{:.100}'", tag));
    }
  }

  // From the end of an opening tag to the name of one of `ends`, which is left unread.
  Body body(std::initializer_list<std::string_view> ends) {
    const TokenStream::Level level(tokens_);
    tokens_.accept(":");
    tokens_.expect("%}");
    const auto is_next = [&](std::string_view end) { return tokens_.at(end, 1); };
    Body statements;
    while (!tokens_.at("{%") || !std::ranges::any_of(ends, is_next)) {
      if (tokens_.at(Token::Kind::kEnd)) tokens_.fail_expected(fmt::format("'{}'", *ends.begin()));
      statements.push_back(statement());
    }
    tokens_.next();
    return statements;
  }

  Body last_body(std::string_view end) {
    Body statements = body({end});
    tokens_.next();
    return statements;
  }

  void parse_if(Statement& result) {
    result.kind = Kind::kIf;
    const size_t unknown_before = expressions_.unknown().size();
    do {
      const Expression* condition = expressions_.tuple(false);
      result.branches.push_back({condition, body({"endif", "elif", "else"})});
    } while (tokens_.accept("elif"));
    if (tokens_.next().text == "else") result.otherwise = last_body("endif");
    expressions_.unknown().resize(unknown_before);
  }

  void parse_for(Statement& result) {
    result.kind = Kind::kFor;
    result.name = program_.literal("loop");
    result.target = expressions_.target();
    tokens_.expect("in");
    result.value = expressions_.tuple(false);
    if (tokens_.accept("if")) result.condition = expressions_.expression();
    if (tokens_.at("recursive")) tokens_.fail("recursive loops are not supported");
    const bool was_in_loop = std::exchange(in_loop_, true);
    result.body = body({"endfor", "else"});
    in_loop_ = was_in_loop;
    if (tokens_.next().text == "else") result.otherwise = last_body("endfor");
  }

  void parse_set(Statement& result) {
    result.target = expressions_.target();
    if (tokens_.accept("=")) {
      result.kind = Kind::kSet;
      result.value = expressions_.tuple();
    } else {
      parse_capture(result, "endset");
    }
  }

  void parse_capture(Statement& result, std::string_view end) {
    result.kind = Kind::kCapture;
    while (tokens_.accept("|")) result.filters.push_back(expressions_.filter(nullptr));
    result.body = last_body(end);
  }

  void parse_macro(Statement& result) {
    result.kind = Kind::kMacro;
    result.name = program_.literal(tokens_.expect_name());
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      const Text name = program_.literal(tokens_.expect_name());
      result.parameters.push_back(
          {name, tokens_.accept("=") ? expressions_.expression() : nullptr});
      if (!tokens_.at(")")) tokens_.expect(",");
    }
    const bool was_in_loop = std::exchange(in_loop_, false);
    result.body = last_body("endmacro");
    in_loop_ = was_in_loop;
  }

  TokenStream tokens_;
  Program& program_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

std::unique_ptr<const Program> parse(std::string_view source) {
  auto program = std::make_unique<Program>();
  Parser(source, *program).run();
  return program;
}

}  // namespace spillway::jinja
