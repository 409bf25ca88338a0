#include "sim/ptx/lexer.h"

#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace tilec::sim {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || is_digit(letter) || letter == '_' ||
         letter == '$';
}

template <class T, class... Base>
T parse_digits(std::string_view digits, std::string_view whole, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    throw SyntaxError{fmt::format("`{}` is not a valid number", whole)};
  }
  return value;
}

Literal parse_number(std::string_view text) {
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f') return {Literal::Kind::Single, parse_digits<uint32_t>(text.substr(2), text, 16)};
  if (prefix == 'd') return {Literal::Kind::Double, parse_digits<uint64_t>(text.substr(2), text, 16)};
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    return {Literal::Kind::Double, std::bit_cast<uint64_t>(parse_digits<double>(text, text))};
  }
  std::string_view digits = text.substr(0, text.size() - (text.back() == 'U' ? 1 : 0));
  int base = text[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b') {
    base = prefix == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  }
  return {Literal::Kind::Integer, parse_digits<uint64_t>(digits, text, base)};
}

int precedence_of(std::string_view mark) {
  if (mark == "*") return 5;
  if (mark == "+" || mark == "-") return 4;
  if (mark == "<<" || mark == ">>") return 3;
  if (mark == "&") return 2;
  return mark == "|" ? 1 : 0;
}

uint64_t apply(char mark, uint64_t left, uint64_t right) {
  switch (mark) {
    case '*': return left * right;
    case '+': return left + right;
    case '-': return left - right;
    case '<': return left << (right & 63);
    case '>': return static_cast<uint64_t>(static_cast<int64_t>(left) >> (right & 63));
    case '&': return left & right;
    default: return left | right;
  }
}

}  // namespace

void Lexer::skip_blanks() {
  while (position_ < text_.size()) {
    if (at(0) == '/' && at(1) == '/') {
      while (position_ < text_.size() && at(0) != '\n') ++position_;
    } else if (at(0) == '/' && at(1) == '*') {
      for (position_ += 2; position_ < text_.size() && (at(0) != '*' || at(1) != '/'); ++position_) {
        line_ += at(0) == '\n' ? 1 : 0;
      }
      position_ = std::min(position_ + 2, text_.size());
    } else if (static_cast<unsigned char>(at(0)) <= ' ') {
      line_ += at(0) == '\n' ? 1 : 0;
      ++position_;
    } else {
      return;
    }
  }
}

void Lexer::skip_word(bool with_dots) {
  for (++position_;;) {
    if (is_word_letter(at(0)) || (with_dots && at(0) == '.')) {
      ++position_;
    } else if (at(0) == ':' && at(1) == ':') {
      position_ += 2;
    } else {
      return;
    }
  }
}

void Lexer::skip_number() {
  const bool is_decimal = at(0) != '0' || at(1) == '.' || !is_word_letter(at(1));
  while (is_word_letter(at(0)) || at(0) == '.') {
    const bool has_signed_exponent = is_decimal && (at(0) | 0x20) == 'e' && (at(1) == '-' || at(1) == '+');
    position_ += has_signed_exponent ? 2 : 1;
  }
}

Token Lexer::next() {
  const Token current = token_;
  skip_blanks();
  const size_t start = position_;
  const char first = at(0);
  Token::Kind kind = Token::Kind::Mark;
  if (position_ == text_.size()) {
    kind = Token::Kind::End;
  } else if (is_digit(first)) {
    kind = Token::Kind::Number;
    skip_number();
  } else if (is_word_letter(first) || first == '%' || first == '.') {
    kind = first == '.' ? Token::Kind::Directive : Token::Kind::Word;
    skip_word(first != '.');
  } else if (first == '"') {
    kind = Token::Kind::String;
    for (++position_; position_ < text_.size() && at(0) != '"';) position_ += at(0) == '\\' ? 2 : 1;
    position_ = std::min(position_ + 1, text_.size());
  } else {
    position_ += (first == '<' || first == '>') && at(1) == first ? 2 : 1;
  }
  token_ = {kind, text_.substr(start, position_ - start), line_};
  return current;
}

bool Lexer::accept(std::string_view text) {
  if (token_.text != text) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("`{}`", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (token_.kind != kind) fail_expecting(what);
  return next().text;
}

void Lexer::fail_expecting(std::string_view what) const {
  const std::string found = token_.kind == Token::Kind::End ? "the end" : fmt::format("`{}`", token_.text);
  throw SyntaxError{fmt::format("malformed PTX: expected {}, found {}", what, found)};
}

Literal Lexer::parse_factor(int depth) {
  constexpr int kDeepest = 200;
  if (depth > kDeepest) throw SyntaxError{"a constant expression is nested too deeply"};
  if (accept("+")) return parse_factor(depth + 1);
  if (accept("~")) return {Literal::Kind::Integer, ~parse_factor(depth + 1).bits};
  if (accept("-")) {
    const Literal value = parse_factor(depth + 1);
    if (value.kind == Literal::Kind::Integer) return {value.kind, -value.bits};
    return {value.kind, value.bits ^ (uint64_t{1} << (value.kind == Literal::Kind::Single ? 31 : 63))};
  }
  if (accept("(")) {
    const Literal value = parse_expression(1, depth + 1);
    expect(")");
    return value;
  }
  return parse_number(expect(Token::Kind::Number, "a number"));
}

Literal Lexer::parse_expression(int lowest_precedence, int depth) {
  Literal left = parse_factor(depth);
  while (left.kind == Literal::Kind::Integer && precedence_of(token_.text) >= lowest_precedence) {
    const std::string_view mark = next().text;
    const Literal right = parse_expression(precedence_of(mark) + 1, depth + 1);
    if (right.kind != Literal::Kind::Integer) throw SyntaxError{"constant expressions must be of integers"};
    left.bits = apply(mark[0], left.bits, right.bits);
  }
  return left;
}

Literal Lexer::expect_literal() { return parse_expression(1, 0); }

uint32_t Lexer::expect_count() {
  const Literal value = parse_factor(0);
  if (value.kind != Literal::Kind::Integer || value.bits > INT32_MAX) throw SyntaxError{"a count is out of range"};
  return static_cast<uint32_t>(value.bits);
}

void Lexer::skip_line(uint32_t line) {
  while (token_.kind != Token::Kind::End && token_.line == line) next();
}

}  // namespace tilec::sim
