#include <fmt/core.h>

#include "syntax/parser.h"

namespace tilec::syntax {
namespace {

using Kind = StatementKind;

/// Each `elif` is one level deeper in the tree, though not in the source.
constexpr size_t kMaxBranches = 1000;

bool is_word(const Token& token, std::string_view word) { return token.kind == TokenKind::Name && token.text == word; }
bool opens_bracket(const Token& token) { return token.is("(") || token.is("[") || token.is("{"); }
bool closes_bracket(const Token& token) { return token.is(")") || token.is("]") || token.is("}"); }

}  // namespace

void Parser::statement(Block& block) {
  bool is_compound = at_match();
  if (at(TokenKind::Symbol)) {
    for (const char* keyword : {"if", "for", "while", "def", "@", "class", "with", "try", "async"}) {
      is_compound = is_compound || at(keyword);
    }
  }
  if (is_compound) {
    const Nested nested(*this);
    block.push_back(arena_->make(compound_statement()));
  } else {
    simple_statements(block);
  }
}

void Parser::simple_statements(Block& block) {
  do {
    const Span start = peek().span;
    Statement statement = simple_statement();
    statement.span = since(start);
    block.push_back(arena_->make(statement));
  } while (accept(";") && !at(TokenKind::Newline));
  expect(TokenKind::Newline, "the end of the statement");
}

Statement Parser::simple_statement() {
  if (is_word(peek(), "type") && peek(1).kind == TokenKind::Name) {
    take();
    const std::string_view alias = take().text;
    skip_type_parameters();
    expect("=");
    return {.kind = Kind::TypeAlias, .name = alias, .value = expression()};
  }
  if (!at(TokenKind::Symbol)) return assignment();
  if (accept("pass")) return {.kind = Kind::Pass};
  if (accept("break")) return {.kind = Kind::Break};
  if (accept("continue")) return {.kind = Kind::Continue};
  if (accept("return")) return {.kind = Kind::Return, .value = at_expression() ? expressions() : nullptr};
  if (at("import") || at("from")) return import();

  Nodes items;
  if (at("assert") || at("raise")) {
    const bool is_assert = take().is("assert");
    if (is_assert || at_expression()) items.push_back(expression());
    if (!items.empty() && accept(is_assert ? "," : "from")) items.push_back(expression());
    return {.kind = is_assert ? Kind::Assert : Kind::Raise, .items = keep(items)};
  }
  if (at("del") || at("global") || at("nonlocal")) {
    const Token keyword = take();
    const Kind kind = keyword.is("del") ? Kind::Delete : (keyword.is("global") ? Kind::Global : Kind::Nonlocal);
    do {
      items.push_back(kind == Kind::Delete ? target() : name());
    } while (accept(",") && at_expression());
    return {.kind = kind, .items = keep(items)};
  }
  return assignment();
}

/// An assignment of any kind, or a lone expression.
Statement Parser::assignment() {
  Node value = expressions_or_yield();
  if (at("=")) {
    Nodes destinations;
    while (accept("=")) {
      check_target(value);
      destinations.push_back(value);
      value = expressions_or_yield();
    }
    return {.kind = Kind::Assign, .value = value, .items = keep(destinations)};
  }
  const std::string_view symbol = at(TokenKind::Symbol) ? peek().text : "";
  const Operator op = symbol.ends_with('=') ? binary_operator(symbol.substr(0, symbol.size() - 1)) : Operator::None;
  if (op == Operator::None && symbol != ":") return {.kind = Kind::Expression, .value = value};

  check_target(value);
  if (value->is(ExpressionKind::Tuple) || value->is(ExpressionKind::List) || value->is(ExpressionKind::Starred)) {
    lexer_.fail(value->span, fmt::format("'{}' takes a single target", symbol));
  }
  take();
  if (op != Operator::None)
    return {.kind = Kind::AugAssign, .op = op, .target = value, .value = expressions_or_yield()};
  return {.kind = Kind::AnnAssign,
          .target = value,
          .annotation = expression(),
          .value = accept("=") ? expressions_or_yield() : nullptr};
}

std::string Parser::dotted_name() {
  std::string path(expect(TokenKind::Name, "a module's name").text);
  while (accept(".")) path.append(".").append(expect(TokenKind::Name, "a module's name").text);
  return path;
}

Statement Parser::import() {
  Statement statement{.kind = take().is("from") ? Kind::ImportFrom : Kind::Import};
  const bool is_from = statement.is(Kind::ImportFrom);
  if (is_from) {
    std::string module;
    while (at(".") || at("...")) module += take().text;
    if (module.empty() || !at("import")) module += dotted_name();
    statement.name = arena_->text(module);
    expect("import");
  }
  const bool in_parentheses = is_from && accept("(");
  Nodes items;
  do {
    const Span start = peek().span;
    std::string_view path = "*";
    if (!is_from) {
      path = arena_->text(dotted_name());
    } else if (!accept("*")) {
      path = expect(TokenKind::Name, "a name to import").text;
    }
    const Node imported = make(ExpressionKind::Name, start, {}, path);
    items.push_back(make(ExpressionKind::As, start, {imported, accept("as") ? name() : nullptr}));
  } while (accept(",") && !(in_parentheses && at(")")));
  if (in_parentheses) expect(")");
  statement.items = keep(items);
  return statement;
}

Statement Parser::compound_statement() {
  if (at("if")) return if_chain();
  if (at("try")) return try_statement();
  if (at(TokenKind::Name)) return match();
  const Token keyword = peek(at("async") ? 1 : 0);
  if (keyword.is("for") || at("while")) return loop();
  return keyword.is("with") ? with() : definition();
}

/// Takes the keyword that opens a compound statement.
Statement Parser::header(Kind kind) {
  const Span start = peek().span;
  const bool is_async = accept("async");
  take();
  return {.kind = kind, .is_async = is_async, .span = start};
}

/// Reads the colon and the body.
void Parser::finish_header(Statement& statement) {
  statement.span = since(statement.span);
  statement.body = suite();
}

Statements Parser::suite() {
  expect(":");
  Block block;
  if (at(TokenKind::Newline)) {
    take();
    expect(TokenKind::Indent, "an indented block");
    while (!at(TokenKind::Dedent)) statement(block);
    take();
  } else {
    simple_statements(block);
  }
  return keep(block);
}

Statement Parser::if_chain() {
  std::vector<Statement> branches;
  do {
    if (branches.size() == kMaxBranches)
      lexer_.fail(peek().span, fmt::format("an 'if' has over {} branches", kMaxBranches));
    Statement branch = header(Kind::If);
    branch.value = named();
    finish_header(branch);
    branches.push_back(branch);
  } while (at("elif"));
  if (accept("else")) branches.back().otherwise = suite();
  for (size_t index = branches.size() - 1; index > 0; --index) {
    branches[index - 1].otherwise = keep(Block{arena_->make(branches[index])});
  }
  return branches[0];
}

Statement Parser::loop() {
  Statement statement = header(at("while") ? Kind::While : Kind::For);
  if (statement.is(Kind::For)) {
    statement.target = targets();
    expect("in");
  }
  statement.value = statement.is(Kind::For) ? expressions() : named();
  finish_header(statement);
  if (accept("else")) statement.otherwise = suite();
  return statement;
}

/// Tells `with (a as b, c):` from `with (a).b:` and `with (a for a in b):`.
bool Parser::at_parenthesized_items() {
  if (!at("(") || peek(1).is(")")) return false;
  size_t ahead = 1;
  for (int depth = 1; depth > 0; ++ahead) {
    const Token& token = peek(ahead);
    if (depth == 1 && (token.is("for") || token.is("yield") || token.is(":="))) return false;
    depth += (opens_bracket(token) ? 1 : 0) - (closes_bracket(token) ? 1 : 0);
  }
  return peek(ahead).is(":");
}

Statement Parser::with() {
  Statement statement = header(Kind::With);
  const bool in_parentheses = at_parenthesized_items() && accept("(");
  Nodes items;
  do {
    const Span start = peek().span;
    const Node manager = expression();
    items.push_back(make(ExpressionKind::As, start, {manager, accept("as") ? target() : nullptr}));
  } while (accept(",") && !(in_parentheses && at(")")));
  if (in_parentheses) expect(")");
  statement.items = keep(items);
  finish_header(statement);
  return statement;
}

Statement Parser::try_statement() {
  Statement statement = header(Kind::Try);
  finish_header(statement);
  Block clauses;
  const auto add = [&](Statement clause) {
    finish_header(clause);
    clauses.push_back(arena_->make(clause));
  };
  while (at("except")) {
    Statement handler = header(Kind::Except);
    accept("*");
    if (!at(":")) handler.value = list_of(&Parser::expression);
    if (accept("as")) handler.name = name()->text;
    add(handler);
  }
  if (!clauses.empty() && at("else")) add(header(Kind::Else));
  if (at("finally")) add(header(Kind::Finally));
  if (clauses.empty()) fail_expected("'except' or 'finally'");
  statement.otherwise = keep(clauses);
  return statement;
}

/// `match` is an ordinary name unless its line ends with a colon.
bool Parser::at_match() {
  if (!is_word(peek(), "match")) return false;
  size_t ahead = 1;
  while (peek(ahead).kind != TokenKind::Newline && peek(ahead).kind != TokenKind::End) ++ahead;
  return ahead > 2 && peek(ahead - 1).is(":");
}

Statement Parser::match() {
  Statement statement = header(Kind::Match);
  statement.value = expressions();
  statement.span = since(statement.span);
  expect(":");
  expect(TokenKind::Newline, "the end of the line");
  expect(TokenKind::Indent, "an indented block");
  Block cases;
  while (!at(TokenKind::Dedent)) {
    if (!is_word(peek(), "case")) fail_expected("'case'");
    Statement branch = header(Kind::Case);
    in_pattern_ = true;
    branch.target = expressions();
    in_pattern_ = false;
    if (accept("if")) branch.value = named();
    finish_header(branch);
    cases.push_back(arena_->make(branch));
  }
  take();
  statement.body = keep(cases);
  return statement;
}

/// They matter only to type checkers.
void Parser::skip_type_parameters() {
  if (!accept("[")) return;
  for (int depth = 1; depth > 0;) {
    const Token token = take();
    depth += (opens_bracket(token) ? 1 : 0) - (closes_bracket(token) ? 1 : 0);
  }
}

Statement Parser::definition() {
  Nodes decorators;
  while (accept("@")) {
    decorators.push_back(named());
    expect(TokenKind::Newline, "the end of the decorator");
  }
  if (!at("class") && !peek(at("async") ? 1 : 0).is("def")) fail_expected("'def' or 'class'");
  Statement statement = header(at("class") ? Kind::Class : Kind::Def);
  statement.decorators = keep(decorators);
  statement.name = name()->text;
  skip_type_parameters();
  Nodes items;
  if (statement.is(Kind::Def)) {
    expect("(");
    parameters(items, ")");
    if (accept("->")) statement.annotation = expression();
  } else if (accept("(")) {
    arguments(items);
  }
  statement.items = keep(items);
  finish_header(statement);
  return statement;
}

}  // namespace tilec::syntax
