#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "syntax/arena.h"
#include "syntax/lexer.h"
#include "syntax/tree.h"

namespace tilec::syntax {

/// A recursive-descent parser for Python 3. Use it through parse.h.
class Parser {
 public:
  Parser(const SourceFilePtr& file, bool is_fragment);

  Tree parse();

 private:
  using Node = const Expression*;
  using Nodes = std::vector<Node>;
  using Block = std::vector<const Statement*>;
  using Rule = Node (Parser::*)();

  /// Counts one level of recursion for as long as it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  // parser.cpp: tokens and nodes
  const Token& peek(size_t ahead = 0) {
    if (position_ + ahead >= tokens_.size()) read_ahead(ahead);
    return tokens_[position_ + ahead];
  }
  void read_ahead(size_t ahead);
  bool at(std::string_view symbol) { return peek().is(symbol); }
  bool at(TokenKind kind) { return peek().kind == kind; }
  Token take();
  bool accept(std::string_view symbol);
  Token expect(std::string_view symbol);
  Token expect(TokenKind kind, std::string_view what);
  [[noreturn]] void fail_expected(std::string_view what);
  /// From the start of `start` to the end of the last token taken.
  Span since(Span start) const { return {start.line, start.column, last_.end_line, last_.end_column}; }
  Expression* make(ExpressionKind kind, Span start, Expressions children, std::string_view text = {});
  Expression* make(ExpressionKind kind, Span start, std::initializer_list<Node> children = {},
                   std::string_view text = {}) {
    return make(kind, start, Expressions(children.begin(), children.size()), text);
  }
  Expressions keep(const Nodes& nodes) { return arena_->copy(Expressions(nodes)); }
  Statements keep(const Block& block) { return arena_->copy(Statements(block)); }

  // parse_expressions.cpp
  bool at_expression();
  Node list_of(Rule item);
  Node expressions() { return list_of(&Parser::starred); }
  Node expressions_or_yield();
  Node targets();
  Node target();
  void check_target(Node node);
  Node starred();
  Node named();
  Node expression();
  Node lambda();
  Node logical(ExpressionKind kind, std::string_view keyword, Rule operand);
  Node disjunction() { return logical(ExpressionKind::LogicalOr, "or", &Parser::conjunction); }
  Node conjunction() { return logical(ExpressionKind::LogicalAnd, "and", &Parser::inversion); }
  Node inversion();
  Operator take_comparison();
  Node comparison();
  Node binary(int least_precedence = 1);
  Node unary();
  Node primary();
  Node subscript();
  void arguments(Nodes& nodes);
  void parameters(Nodes& nodes, std::string_view closer);
  Node name();
  Node atom();
  Node parenthesized();
  Node display();
  Node display_item(bool in_braces);
  bool at_clause() { return at("for") || (at("async") && peek(1).is("for")); }
  Node comprehension(ExpressionKind kind, Span start, Node element);

  // parse_strings.cpp
  Node strings();
  void append_literal(std::string& text, const Token& token);
  void flush_literal(Nodes& parts, std::string& text, Span start);
  void fstring_parts(Nodes& parts, std::string& text);
  void field(Nodes& parts, std::string& text);

  // parse_statements.cpp
  void statement(Block& block);
  void simple_statements(Block& block);
  Statement simple_statement();
  Statement assignment();
  Statement import();
  std::string dotted_name();
  Statement compound_statement();
  Statements suite();
  void finish_header(Statement& statement);
  Statement header(StatementKind kind);
  Statement if_chain();
  Statement loop();
  Statement with();
  bool at_parenthesized_items();
  Statement try_statement();
  bool at_match();
  Statement match();
  Statement definition();
  void skip_type_parameters();

  SourceFilePtr file_;
  bool is_fragment_;
  Lexer lexer_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  std::vector<Token> tokens_;  ///< Those read ahead start at `position_`.
  size_t position_ = 0;
  Span last_;
  int depth_ = 0;
  bool in_pattern_ = false;  ///< A `case` pattern reads as an expression in which `as` may appear.
};

/// The operator that a binary or augmented-assignment symbol spells without its "=", or None.
Operator binary_operator(std::string_view symbol);

}  // namespace tilec::syntax
