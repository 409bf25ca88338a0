#include <utility>

#include "syntax/parser.h"

namespace tilec::syntax {
namespace {

using Kind = ExpressionKind;

/// How tightly a left-associative operator binds, or 0.
int precedence(Operator op) {
  switch (op) {
    case Operator::Or: return 1;
    case Operator::Xor: return 2;
    case Operator::And: return 3;
    case Operator::Shl:
    case Operator::Shr: return 4;
    case Operator::Add:
    case Operator::Sub: return 5;
    case Operator::Mul:
    case Operator::MatMul:
    case Operator::Div:
    case Operator::FloorDiv:
    case Operator::Mod: return 6;
    default: return 0;
  }
}

Operator operator_between(Operator first, Operator last, std::string_view symbol) {
  for (auto index = static_cast<int>(first); index <= static_cast<int>(last); ++index) {
    if (spelling(static_cast<Operator>(index)) == symbol) return static_cast<Operator>(index);
  }
  return Operator::None;
}

/// Whether the token is a symbol that starts with one of these characters.
bool starts_with_any(const Token& token, std::string_view characters) {
  return token.kind == TokenKind::Symbol && characters.find(token.text[0]) != std::string_view::npos;
}

Expression* with_operator(Expression* node, Operator op) {
  node->op = op;
  return node;
}

}  // namespace

std::string_view spelling(Operator op) {
  static constexpr std::string_view kSpellings[] = {
      "",   "+",  "-", "*",  "@", "/",  "//", "%",      "**", "<<",     ">>", "&", "|", "^",
      "==", "!=", "<", "<=", ">", ">=", "is", "is not", "in", "not in", "+",  "-", "~", "not"};
  return kSpellings[static_cast<int>(op)];
}

Operator binary_operator(std::string_view symbol) { return operator_between(Operator::Add, Operator::Xor, symbol); }

bool Parser::at_expression() {
  const Token& token = peek();
  if (token.kind != TokenKind::Symbol) return token.kind >= TokenKind::Name && token.kind <= TokenKind::FStringStart;
  for (const char* opener :
       {"(", "[", "{", "-", "+", "~", "*", "...", "not", "lambda", "await", "None", "True", "False"}) {
    if (token.text == opener) return true;
  }
  return false;
}

/// One item, or a tuple of items without parentheses.
Parser::Node Parser::list_of(Rule item) {
  const Span start = peek().span;
  const Node first = (this->*item)();
  if (!at(",")) return first;
  Nodes items{first};
  while (accept(",") && at_expression()) items.push_back((this->*item)());
  return make(Kind::Tuple, start, items);
}

Parser::Node Parser::expressions_or_yield() {
  if (!at("yield")) return expressions();
  const Span start = take().span;
  if (accept("from")) return make(Kind::YieldFrom, start, {expression()});
  return make(Kind::Yield, start, {at_expression() ? expressions() : nullptr});
}

Parser::Node Parser::targets() { return list_of(&Parser::target); }

Parser::Node Parser::target() {
  const Span start = peek().span;
  const Node node = accept("*") ? make(Kind::Starred, start, {binary()}) : binary();
  check_target(node);
  return node;
}

void Parser::check_target(Node node) {
  if (node->is(Kind::Tuple) || node->is(Kind::List) || node->is(Kind::Starred)) {
    for (const Node item : node->children) check_target(item);
  } else if (!node->is(Kind::Name) && !node->is(Kind::Attribute) && !node->is(Kind::Subscript)) {
    lexer_.fail(node->span, "this expression cannot be assigned to");
  }
}

Parser::Node Parser::starred() {
  if (!at("*")) return named();
  const Span start = take().span;
  return make(Kind::Starred, start, {binary()});
}

Parser::Node Parser::named() {
  const Node left = expression();
  if (!left->is(Kind::Name) || !accept(":=")) return left;
  return make(Kind::Named, left->span, {left, expression()});
}

Parser::Node Parser::expression() {
  const Nested nested(*this);
  const Span start = peek().span;
  if (in_pattern_) {
    const Node pattern = binary();
    return accept("as") ? make(Kind::As, start, {pattern, name()}) : pattern;
  }
  if (at("lambda")) return lambda();
  const Node if_true = disjunction();
  if (!accept("if")) return if_true;
  const Node condition = disjunction();
  expect("else");
  return make(Kind::Conditional, start, {condition, if_true, expression()});
}

Parser::Node Parser::lambda() {
  const Span start = take().span;
  Nodes nodes{nullptr};
  parameters(nodes, ":");
  nodes[0] = expression();
  return make(Kind::Lambda, start, nodes);
}

Parser::Node Parser::logical(Kind kind, std::string_view keyword, Rule operand) {
  const Span start = peek().span;
  const Node first = (this->*operand)();
  if (!at(keyword)) return first;
  Nodes operands{first};
  while (accept(keyword)) operands.push_back((this->*operand)());
  return make(kind, start, operands);
}

Parser::Node Parser::inversion() {
  if (!at("not")) return comparison();
  const Nested nested(*this);
  const Span start = take().span;
  return with_operator(make(Kind::Unary, start, {inversion()}), Operator::Not);
}

Operator Parser::take_comparison() {
  if (!starts_with_any(peek(), "=!<>in")) return Operator::None;
  if (accept("is")) return accept("not") ? Operator::IsNot : Operator::Is;
  if (accept("not")) {
    expect("in");
    return Operator::NotIn;
  }
  const Operator op = operator_between(Operator::Eq, Operator::In, peek().text);
  if (op != Operator::None) take();
  return op;
}

Parser::Node Parser::comparison() {
  const Span start = peek().span;
  const Node left = binary();
  Nodes nodes;
  for (Operator op = take_comparison(); op != Operator::None; op = take_comparison()) {
    if (nodes.empty()) nodes.push_back(left);
    const Span right = peek().span;
    nodes.push_back(with_operator(make(Kind::Comparison, right, {binary()}), op));
  }
  return nodes.empty() ? left : make(Kind::Compare, start, nodes);
}

Parser::Node Parser::binary(int least_precedence) {
  const Span start = peek().span;
  Node left = unary();
  while (starts_with_any(peek(), "+-*@/%<>&|^")) {
    const Operator op = binary_operator(peek().text);
    if (precedence(op) < least_precedence) break;
    take();
    left = with_operator(make(Kind::Binary, start, {left, binary(precedence(op) + 1)}), op);
  }
  return left;
}

Parser::Node Parser::unary() {
  const Span start = peek().span;
  if (at("-") || at("+") || at("~")) {
    const Nested nested(*this);
    const Operator op = operator_between(Operator::Plus, Operator::Invert, take().text);
    return with_operator(make(Kind::Unary, start, {unary()}), op);
  }
  const Node base = accept("await") ? make(Kind::Await, start, {primary()}) : primary();
  if (!accept("**")) return base;
  const Nested nested(*this);
  return with_operator(make(Kind::Binary, start, {base, unary()}), Operator::Pow);
}

Parser::Node Parser::primary() {
  const Span start = peek().span;
  Node node = atom();
  while (true) {
    if (accept(".")) {
      const std::string_view attribute = expect(TokenKind::Name, "an attribute's name").text;
      node = make(Kind::Attribute, start, {node}, attribute);
    } else if (accept("(")) {
      Nodes nodes{node};
      arguments(nodes);
      node = make(Kind::Call, start, nodes);
    } else if (accept("[")) {
      const Span first = peek().span;
      Nodes indices{subscript()};
      const bool is_tuple = at(",") || indices[0]->is(Kind::Starred);
      while (accept(",") && !at("]")) indices.push_back(subscript());
      const Node index = is_tuple ? make(Kind::Tuple, first, indices) : indices[0];
      expect("]");
      node = make(Kind::Subscript, start, {node, index});
    } else {
      return node;
    }
  }
}

Parser::Node Parser::subscript() {
  const Span start = peek().span;
  const Node first = at(":") ? nullptr : starred();
  if (!accept(":")) return first;
  const Node stop = at_expression() ? expression() : nullptr;
  const Node step = accept(":") && at_expression() ? expression() : nullptr;
  return make(Kind::Slice, start, {first, stop, step});
}

/// Reads up to and including the closing parenthesis.
void Parser::arguments(Nodes& nodes) {
  bool after_keyword = false;
  while (!at(")")) {
    const Span start = peek().span;
    if (accept("**")) {
      nodes.push_back(make(Kind::DoubleStarred, start, {expression()}));
      after_keyword = true;
    } else if (accept("*")) {
      nodes.push_back(make(Kind::Starred, start, {expression()}));
    } else if (at(TokenKind::Name) && peek(1).is("=")) {
      const std::string_view keyword = take().text;
      take();
      nodes.push_back(make(Kind::Keyword, start, {expression()}, keyword));
      after_keyword = true;
    } else {
      const Node value = named();
      if (after_keyword) lexer_.fail(value->span, "a positional argument cannot follow a keyword argument");
      nodes.push_back(at_clause() ? comprehension(Kind::Generator, start, value) : value);
    }
    if (!accept(",")) break;
  }
  expect(")");
}

/// Reads up to and including `closer`, which is ":" for a lambda.
void Parser::parameters(Nodes& nodes, std::string_view closer) {
  std::vector<Expression*> list;
  Passing next = Passing::Either;
  while (!at(closer)) {
    const Span start = peek().span;
    Passing passing = next;
    if (accept("**")) {
      passing = Passing::RestKeywords;
    } else if (accept("*")) {
      passing = Passing::Rest;
      next = Passing::KeywordOnly;
    }
    if (passing == Passing::Either && accept("/")) {
      for (Expression* earlier : list) earlier->passing = Passing::PositionalOnly;
    } else if (passing != Passing::Rest || !at(",")) {
      const std::string_view parameter = expect(TokenKind::Name, "a parameter's name").text;
      const Node annotation = closer != ":" && accept(":") ? starred() : nullptr;
      const Node fallback = accept("=") ? expression() : nullptr;
      list.push_back(make(Kind::Parameter, start, {annotation, fallback}, parameter));
      list.back()->passing = passing;
    }
    if (!accept(",")) break;
  }
  expect(closer);
  nodes.insert(nodes.end(), list.begin(), list.end());
}

Parser::Node Parser::name() {
  const Token token = expect(TokenKind::Name, "a name");
  return make(Kind::Name, token.span, {}, token.text);
}

Parser::Node Parser::atom() {
  const Token token = peek();
  const auto leaf = [&](Kind kind, std::string_view text = {}) { return make(kind, take().span, {}, text); };
  switch (token.kind) {
    case TokenKind::Name: return leaf(Kind::Name, token.text);
    case TokenKind::Integer: return leaf(Kind::Integer, token.text);
    case TokenKind::Real: return leaf(Kind::Real, token.text);
    case TokenKind::Imaginary: return leaf(Kind::Imaginary, token.text);
    case TokenKind::String:
    case TokenKind::FStringStart: return strings();
    default: break;
  }
  if (token.is("(")) return parenthesized();
  if (token.is("[") || token.is("{")) return display();
  if (token.is("None")) return leaf(Kind::None);
  if (token.is("True")) return leaf(Kind::True);
  if (token.is("False")) return leaf(Kind::False);
  if (token.is("...")) return leaf(Kind::Ellipsis);
  fail_expected("an expression");
}

Parser::Node Parser::parenthesized() {
  const Span start = take().span;
  if (accept(")")) return make(Kind::Tuple, start);
  Node inner = nullptr;
  if (at("yield")) {
    const Nested nested(*this);
    inner = expressions_or_yield();
  } else {
    inner = starred();
  }
  if (at_clause()) inner = comprehension(Kind::Generator, start, inner);
  if (accept(")")) return inner;
  Nodes items{inner};
  while (accept(",") && !at(")")) items.push_back(starred());
  expect(")");
  return make(Kind::Tuple, start, items);
}

Parser::Node Parser::display_item(bool in_braces) {
  const Span start = peek().span;
  if (in_braces && accept("**")) return make(Kind::DoubleStarred, start, {binary()});
  const Node item = starred();
  return in_braces && accept(":") ? make(Kind::Pair, start, {item, expression()}) : item;
}

/// A list, a set or a dictionary, or a comprehension of one.
Parser::Node Parser::display() {
  const Token opener = take();
  const bool in_braces = opener.is("{");
  const std::string_view closer = in_braces ? "}" : "]";
  const auto is_entry = [](Node item) { return item->is(Kind::Pair) || item->is(Kind::DoubleStarred); };
  Nodes items;
  while (!at(closer)) {
    items.push_back(display_item(in_braces));
    if (is_entry(items.back()) != is_entry(items[0]))
      lexer_.fail(items.back()->span, "a set cannot hold dictionary entries");
    if (items.size() == 1 && at_clause()) {
      const Kind kind = in_braces ? (is_entry(items[0]) ? Kind::DictFor : Kind::SetFor) : Kind::ListFor;
      const Node inner = comprehension(kind, opener.span, items[0]);
      expect(closer);
      return make(kind, opener.span, inner->children);
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return make(in_braces ? (items.empty() || is_entry(items[0]) ? Kind::Dict : Kind::Set) : Kind::List, opener.span,
              items);
}

Parser::Node Parser::comprehension(Kind kind, Span start, Node element) {
  Nodes nodes{element};
  while (at_clause()) {
    const Span clause = peek().span;
    accept("async");
    take();
    Nodes parts{targets()};
    expect("in");
    parts.push_back(disjunction());
    while (accept("if")) parts.push_back(disjunction());
    nodes.push_back(make(Kind::Clause, clause, parts));
  }
  return make(kind, start, nodes);
}

}  // namespace tilec::syntax
