#include "syntax/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "syntax/parse.h"

namespace tilec::syntax {
namespace {

/// Chains such as `a + b + c` and `x.f().g()` grow the tree without nesting in the source.
constexpr int kMaxHeight = 2000;

std::string describe(const Token& token) {
  switch (token.kind) {
    case TokenKind::End:
    case TokenKind::Dedent: return "the end of the block";
    case TokenKind::Newline: return "the end of the line";
    case TokenKind::Indent: return "an indented line";
    case TokenKind::String:
    case TokenKind::FStringStart:
    case TokenKind::FStringText:
    case TokenKind::FStringEnd: return "a string";
    default: return fmt::format("'{}'", token.text);
  }
}

}  // namespace

Tree parse_module(SourceFilePtr file) { return Parser(file, false).parse(); }
Tree parse_first_statement(SourceFilePtr file) { return Parser(file, true).parse(); }

Parser::Parser(const SourceFilePtr& file, bool is_fragment)
    : file_(file), is_fragment_(is_fragment), lexer_(file, is_fragment) {}

Tree Parser::parse() {
  Block block;
  while ((!is_fragment_ || block.empty()) && !at(TokenKind::End)) statement(block);
  return {file_, arena_, keep(block)};
}

Parser::Nested::Nested(Parser& parser) : parser_(parser) {
  if (parser.depth_ >= kMaxNesting) {
    parser.lexer_.fail(parser.peek().span, fmt::format("the code nests more than {} levels deep", kMaxNesting));
  }
  ++parser.depth_;
}

void Parser::read_ahead(size_t ahead) {
  if (position_ == tokens_.size()) {
    tokens_.clear();
    position_ = 0;
  }
  while (position_ + ahead >= tokens_.size()) tokens_.push_back(lexer_.next());
}

Token Parser::take() {
  const Token token = peek();
  ++position_;
  last_ = token.span;
  return token;
}

bool Parser::accept(std::string_view symbol) {
  if (!at(symbol)) return false;
  take();
  return true;
}

Token Parser::expect(std::string_view symbol) {
  if (!at(symbol)) fail_expected(fmt::format("'{}'", symbol));
  return take();
}

Token Parser::expect(TokenKind kind, std::string_view what) {
  if (!at(kind)) fail_expected(what);
  return take();
}

void Parser::fail_expected(std::string_view what) {
  const Token found = peek();
  lexer_.fail(found.span, fmt::format("expected {}, found {}", what, describe(found)));
}

Expression* Parser::make(ExpressionKind kind, Span start, Expressions children, std::string_view text) {
  int height = 1;
  for (const Node child : children) height = std::max(height, child != nullptr ? child->height + 1 : 1);
  if (height > kMaxHeight)
    lexer_.fail(last_, fmt::format("this expression chains more than {} operations", kMaxHeight));
  return arena_->make(Expression{.kind = kind,
                                 .height = static_cast<uint16_t>(height),
                                 .span = since(start),
                                 .text = text,
                                 .children = arena_->copy(children)});
}

}  // namespace tilec::syntax
