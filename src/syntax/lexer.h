#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace tilec::syntax {

enum class TokenKind : uint8_t {
  End,
  Newline,
  Indent,
  Dedent,
  Name,
  Symbol,  ///< A keyword, an operator or a delimiter.
  Integer,
  Real,
  Imaginary,
  String,        ///< The text is what lies between the quotes.
  FStringStart,  ///< Followed by FStringText and the tokens of each `{field}`, up to an FStringEnd.
  FStringText,
  FStringEnd,
};

struct Token {
  TokenKind kind = TokenKind::End;
  bool is_raw = false;
  bool is_bytes = false;
  std::string_view text;
  Span span;

  bool is(std::string_view symbol) const { return kind == TokenKind::Symbol && text == symbol; }
};

/// Splits Python text into tokens on demand, so that text past the last one asked for is never read.
class Lexer {
 public:
  /// With `is_fragment`, the first line sets the margin, and a line to the left of it ends the text.
  Lexer(SourceFilePtr file, bool is_fragment);

  Token next();

  [[noreturn]] void fail(Span span, std::string message) const;

 private:
  /// Which part of an f-string is being read.
  struct Mode {
    enum class Part : uint8_t { Text, Field, Format };
    Part part;
    std::string_view quote;
    bool is_raw;
    size_t depth;  ///< The number of open brackets, a field's own included.
  };

  /// Measured with tabs of 8 and of 1; the two must order lines alike.
  struct Indentation {
    int wide = 0;
    int narrow = 0;
  };

  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  bool at_end() const { return at_ >= text_.size(); }
  bool at_newline() const { return peek() == '\n' || peek() == '\r'; }
  bool looking_at(std::string_view text) const { return text_.substr(at_).starts_with(text); }
  void skip_newline();
  void skip_comment();
  void skip_blanks();
  void advance();

  void begin_token();
  Span span() const;
  Token token(TokenKind kind) const;

  Indentation measure_next_line();
  bool start_line();
  Token finish();
  Token name_or_string();
  Token number();
  void digits(int base);
  Token string(std::string_view prefix);
  Token fstring_text();
  Token symbol();
  void track_bracket(const Token& bracket);

  SourceFilePtr file_;
  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  uint32_t line_;
  size_t token_start_ = 0;
  Span token_span_;
  bool is_fragment_;
  bool at_line_start_ = true;
  int pending_dedents_ = 0;
  std::vector<Indentation> indents_;
  std::vector<Token> brackets_;
  std::vector<Mode> modes_;
};

}  // namespace tilec::syntax
