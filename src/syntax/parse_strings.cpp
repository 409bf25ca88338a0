#include "syntax/literals.h"
#include "syntax/parser.h"

namespace tilec::syntax {

/// Adjacent literals, which join into one.
Parser::Node Parser::strings() {
  const Token first = peek();
  std::string text;
  Nodes parts;
  bool is_formatted = false;
  while (at(TokenKind::String) || at(TokenKind::FStringStart)) {
    const Token token = take();
    if (token.is_bytes != first.is_bytes) lexer_.fail(token.span, "bytes and text cannot be joined");
    if (token.kind == TokenKind::String) {
      append_literal(text, token);
    } else {
      is_formatted = true;
      fstring_parts(parts, text);
      expect(TokenKind::FStringEnd, "the end of the f-string");
    }
  }
  if (!is_formatted) {
    return make(first.is_bytes ? ExpressionKind::Bytes : ExpressionKind::String, first.span, {}, arena_->text(text));
  }
  flush_literal(parts, text, first.span);
  return make(ExpressionKind::FString, first.span, parts);
}

void Parser::append_literal(std::string& text, const Token& token) {
  if (!append_unescaped(text, token.text, token.is_raw, token.is_bytes)) {
    lexer_.fail(token.span, "this string has a malformed escape");
  }
}

void Parser::flush_literal(Nodes& parts, std::string& text, Span start) {
  if (!text.empty()) parts.push_back(make(ExpressionKind::String, start, {}, arena_->text(text)));
  text.clear();
}

/// Adds fields to `parts`. The literal text after the last one stays in `text`.
void Parser::fstring_parts(Nodes& parts, std::string& text) {
  while (at(TokenKind::FStringText) || at("{")) {
    if (at("{")) {
      field(parts, text);
    } else {
      append_literal(text, take());
    }
  }
}

void Parser::field(Nodes& parts, std::string& text) {
  const Nested nested(*this);
  const Token brace = take();
  const Node value = expressions_or_yield();
  const bool shows_source = accept("=");
  if (shows_source && peek().kind == TokenKind::Symbol) text.append(brace.text.data() + 1, peek().text.data());
  flush_literal(parts, text, brace.span);

  std::string_view conversion = shows_source && !at(":") ? "r" : "";
  if (accept("!")) {
    const Token letter = expect(TokenKind::Name, "a conversion");
    if (letter.text != "r" && letter.text != "s" && letter.text != "a") {
      lexer_.fail(letter.span, "the conversion must be 'r', 's' or 'a'");
    }
    conversion = letter.text;
  }
  Node format = nullptr;
  if (at(":")) {
    const Span start = take().span;
    Nodes pieces;
    fstring_parts(pieces, text);
    flush_literal(pieces, text, start);
    format = make(ExpressionKind::FString, start, pieces);
  }
  expect("}");
  parts.push_back(make(ExpressionKind::Field, brace.span, {value, format}, conversion));
}

}  // namespace tilec::syntax
