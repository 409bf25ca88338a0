#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilec::sim {

/// Malformed or unknown PTX. The parser adds the place and rethrows it as an ExecutionError.
struct SyntaxError {
  std::string message;
};

struct Token {
  enum class Kind : uint8_t {
    End,
    Word,       ///< A name, or an opcode with its suffixes.
    Directive,  ///< A dot and one word.
    Number,
    String,  ///< With its quotes.
    Mark,    ///< One character of punctuation.
  };
  Kind kind = Kind::End;
  std::string_view text;
  uint32_t line = 1;
};

/// A number in PTX text.
struct Literal {
  enum class Kind : uint8_t { Integer, Single, Double };
  Kind kind = Kind::Integer;
  uint64_t bits = 0;
};

/// Splits PTX into tokens, with one of look-ahead. The `expect` functions throw SyntaxError.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { next(); }

  const Token& peek() const { return token_; }
  Token next();

  /// Consumes the next token if it has this text.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);

  /// A number, or a constant expression of integers.
  Literal expect_literal();
  uint32_t expect_count();

  /// Drops the tokens that remain on a line.
  void skip_line(uint32_t line);

  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void skip_blanks();
  void skip_word(bool with_dots);
  void skip_number();
  char at(size_t ahead) const { return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0'; }
  Literal parse_factor(int depth);
  Literal parse_expression(int lowest_precedence, int depth);

  std::string_view text_;
  size_t position_ = 0;
  uint32_t line_ = 1;
  Token token_;
};

}  // namespace tilec::sim
