#include "syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "syntax/literals.h"
#include "syntax/parse.h"

namespace tilec::syntax {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char to_lower(char c) { return static_cast<char>(c | 0x20); }
bool starts_name(char c) { return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || c == '_' || (c & 0x80) != 0; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }

bool is_keyword(std::string_view word) {
  static constexpr std::string_view kKeywords[] = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  return word.size() <= 8 && std::ranges::any_of(kKeywords, [&](std::string_view keyword) {
           return keyword.size() == word.size() && keyword[0] == word[0] && keyword == word;
         });
}

bool has_letter(std::string_view prefix, char letter) {
  return std::ranges::any_of(prefix, [&](char c) { return to_lower(c) == letter; });
}

bool is_string_prefix(std::string_view word) {
  const bool kind = has_letter(word, 'b') || has_letter(word, 'f') || has_letter(word, 't');
  if (word.size() == 1) return kind || has_letter(word, 'r') || has_letter(word, 'u');
  return word.size() == 2 && kind && has_letter(word, 'r');
}

/// The length of the operator or delimiter that starts with these characters, or 0.
size_t symbol_length(char first, char second, char third) {
  switch (first) {
    case '(':
    case ')':
    case '[':
    case ']':
    case '{':
    case '}':
    case ',':
    case ';':
    case '~': return 1;
    case '.': return second == '.' && third == '.' ? 3 : 1;
    case '*':
    case '/':
    case '<':
    case '>':
      if (second == first) return third == '=' ? 3 : 2;
      return second == '=' ? 2 : 1;
    case '-': return second == '>' || second == '=' ? 2 : 1;
    case '+':
    case '%':
    case '&':
    case '|':
    case '^':
    case '@':
    case '=':
    case '!':
    case ':': return second == '=' ? 2 : 1;
    default: return 0;
  }
}

}  // namespace

Lexer::Lexer(SourceFilePtr file, bool is_fragment)
    : file_(std::move(file)), text_(file_->text), line_(file_->first_line), is_fragment_(is_fragment) {
  if (looking_at(kByteOrderMark)) at_ = line_start_ = kByteOrderMark.size();
  if (!is_fragment) indents_.emplace_back();
}

void Lexer::fail(Span span, std::string message) const { throw CompileError({file_, span, {}}, std::move(message)); }

void Lexer::skip_newline() {
  at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
  line_start_ = at_;
  ++line_;
}

void Lexer::advance() {
  if (at_newline()) {
    skip_newline();
  } else if (!at_end()) {
    ++at_;
  }
}

void Lexer::skip_comment() {
  if (peek() != '#') return;
  while (!at_end() && !at_newline()) ++at_;
}

void Lexer::skip_blanks() {
  while (true) {
    while (peek() == ' ' || peek() == '\t' || peek() == '\f') ++at_;
    skip_comment();
    if (peek() == '\\' && (peek(1) == '\n' || peek(1) == '\r')) {
      ++at_;
    } else if (!at_newline() || brackets_.empty()) {
      return;
    }
    skip_newline();
  }
}

void Lexer::begin_token() {
  token_start_ = at_;
  token_span_ = {line_, static_cast<uint32_t>(at_ - line_start_ + 1)};
}

Span Lexer::span() const {
  return {token_span_.line, token_span_.column, line_, static_cast<uint32_t>(at_ - line_start_ + 1)};
}

Token Lexer::token(TokenKind kind) const {
  return {.kind = kind, .text = text_.substr(token_start_, at_ - token_start_), .span = span()};
}

Lexer::Indentation Lexer::measure_next_line() {
  while (true) {
    Indentation width;
    for (; peek() == ' ' || peek() == '\t' || peek() == '\f'; ++at_) {
      width = {peek() == '\t' ? (width.wide / 8 + 1) * 8 : width.wide + 1, width.narrow + 1};
      if (peek() == '\f') width = {};
    }
    skip_comment();
    if (!at_newline()) return width;
    skip_newline();
  }
}

/// Moves to the first token of the next logical line. Returns whether it opens a block.
bool Lexer::start_line() {
  const Indentation width = measure_next_line();
  begin_token();
  if (indents_.empty()) indents_.push_back(width);
  if (is_fragment_ && width.wide < indents_.front().wide) text_ = text_.substr(0, at_);
  if (at_end()) return false;
  at_line_start_ = false;
  const bool deeper = width.wide > indents_.back().wide;
  for (; width.wide < indents_.back().wide; ++pending_dedents_) indents_.pop_back();
  if (!deeper && width.wide != indents_.back().wide) fail(span(), "this line's indentation matches no outer block");
  if (deeper ? width.narrow <= indents_.back().narrow : width.narrow != indents_.back().narrow) {
    fail(span(), "the indentation mixes tabs and spaces inconsistently");
  }
  if (deeper) indents_.push_back(width);
  return deeper;
}

Token Lexer::finish() {
  if (!brackets_.empty()) fail(brackets_.back().span, fmt::format("'{}' is never closed", brackets_.back().text));
  if (!std::exchange(at_line_start_, true)) return token(TokenKind::Newline);
  if (indents_.size() <= 1) return token(TokenKind::End);
  indents_.pop_back();
  return token(TokenKind::Dedent);
}

Token Lexer::next() {
  if (!modes_.empty() && modes_.back().part != Mode::Part::Field) return fstring_text();
  if (at_line_start_ && start_line()) return token(TokenKind::Indent);
  if (pending_dedents_ > 0) {
    --pending_dedents_;
    return token(TokenKind::Dedent);
  }
  skip_blanks();
  begin_token();
  if (at_end()) return finish();
  if (at_newline()) {
    const Token newline = token(TokenKind::Newline);
    skip_newline();
    at_line_start_ = true;
    return newline;
  }
  if (starts_name(peek())) return name_or_string();
  if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
  if (peek() == '"' || peek() == '\'') return string({});
  return symbol();
}

Token Lexer::name_or_string() {
  while (continues_name(peek())) ++at_;
  Token word = token(TokenKind::Name);
  if ((peek() == '"' || peek() == '\'') && is_string_prefix(word.text)) return string(word.text);
  if (is_keyword(word.text)) word.kind = TokenKind::Symbol;
  return word;
}

void Lexer::digits(int base) {
  if (digit_value(peek()) >= base) fail(span(), "this number is malformed");
  while (digit_value(peek()) < base || (peek() == '_' && digit_value(peek(1)) < base)) ++at_;
}

Token Lexer::number() {
  TokenKind kind = TokenKind::Integer;
  if (const int base = base_of(text_.substr(at_)); base != 10) {
    at_ += peek(2) == '_' ? 3 : 2;
    digits(base);
  } else {
    if (peek() != '.') digits(10);
    if (peek() == '.') {
      kind = TokenKind::Real;
      ++at_;
      if (is_digit(peek())) digits(10);
    }
    const size_t sign = peek(1) == '+' || peek(1) == '-' ? 1 : 0;
    if (to_lower(peek()) == 'e' && is_digit(peek(1 + sign))) {
      kind = TokenKind::Real;
      at_ += 1 + sign;
      digits(10);
    }
    if (to_lower(peek()) == 'j') {
      kind = TokenKind::Imaginary;
      ++at_;
    }
    const std::string_view text = token(kind).text;
    if (kind == TokenKind::Integer && text[0] == '0' && text.find_first_not_of("0_") != std::string_view::npos) {
      fail(span(), "a decimal integer cannot start with 0");
    }
  }
  if (is_digit(peek()) || peek() == '_') fail(span(), "this number is malformed");
  return token(kind);
}

Token Lexer::string(std::string_view prefix) {
  const std::string_view quote = text_.substr(at_, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
  const bool is_raw = has_letter(prefix, 'r');
  at_ += quote.size();
  if (has_letter(prefix, 'f') || has_letter(prefix, 't')) {
    modes_.push_back({Mode::Part::Text, quote, is_raw, brackets_.size()});
    return token(TokenKind::FStringStart);
  }
  const Span opening = span();
  const size_t first = at_;
  while (peek() != quote[0] || !looking_at(quote)) {
    if (at_end() || (at_newline() && quote.size() == 1)) fail(opening, "this string is never closed");
    if (peek() == '\\') ++at_;
    advance();
  }
  const std::string_view body = text_.substr(first, at_ - first);
  at_ += quote.size();
  return {TokenKind::String, is_raw, has_letter(prefix, 'b'), body, span()};
}

Token Lexer::fstring_text() {
  const Mode mode = modes_.back();
  const bool in_format = mode.part == Mode::Part::Format;
  begin_token();
  while (!looking_at(mode.quote)) {
    if (at_end() || (at_newline() && mode.quote.size() == 1)) fail(span(), "this f-string is never closed");
    if (peek() == '{' || peek() == '}') {
      if (in_format || peek(1) != peek()) break;
      ++at_;
      Token text = token(TokenKind::FStringText);
      text.is_raw = mode.is_raw;
      ++at_;
      return text;
    }
    if (!mode.is_raw && looking_at("\\N{")) {
      while (!at_end() && !at_newline() && peek() != '}') ++at_;
    } else if (peek() == '\\' && peek(1) != '{' && peek(1) != '}') {
      ++at_;
    }
    advance();
  }
  if (at_ > token_start_) {
    Token text = token(TokenKind::FStringText);
    text.is_raw = mode.is_raw;
    return text;
  }
  if (peek() == '{') {
    const Token brace = symbol();
    modes_.push_back({Mode::Part::Field, mode.quote, mode.is_raw, brackets_.size()});
    return brace;
  }
  if (in_format != (peek() == '}')) fail(span(), "the braces of this f-string do not match");
  modes_.pop_back();
  if (in_format) return symbol();
  at_ += mode.quote.size();
  return token(TokenKind::FStringEnd);
}

Token Lexer::symbol() {
  const bool atop_field =
      !modes_.empty() && modes_.back().part == Mode::Part::Field && modes_.back().depth == brackets_.size();
  size_t length = symbol_length(peek(), peek(1), peek(2));
  if (length == 0) {
    const char stray = text_[at_++];
    fail(span(), stray > ' ' && stray < 0x7F ? fmt::format("unexpected character '{}'", stray)
                                             : fmt::format("unexpected character U+{:04X}", int{stray}));
  }
  if (atop_field && peek() == ':') {
    length = 1;
    modes_.push_back({Mode::Part::Format, modes_.back().quote, modes_.back().is_raw, brackets_.size()});
  } else if (atop_field && peek() == '}') {
    modes_.pop_back();
  }
  at_ += length;
  const Token result = token(TokenKind::Symbol);
  track_bracket(result);
  return result;
}

void Lexer::track_bracket(const Token& bracket) {
  const char c = bracket.text[0];
  if (c == '(' || c == '[' || c == '{') {
    if (brackets_.size() >= kMaxNesting) {
      fail(bracket.span, fmt::format("brackets nest more than {} levels deep", kMaxNesting));
    }
    brackets_.push_back(bracket);
  } else if (c == ')' || c == ']' || c == '}') {
    const char opener = c == ')' ? '(' : static_cast<char>(c - 2);
    if (brackets_.empty() || brackets_.back().text[0] != opener) {
      fail(bracket.span, fmt::format("'{}' has no matching '{}'", c, opener));
    }
    brackets_.pop_back();
  }
}

}  // namespace tilec::syntax
