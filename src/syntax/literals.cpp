#include "syntax/literals.h"

#include <charconv>
#include <limits>

namespace tilec::syntax {
namespace {

/// Reads up to `most` digits from the front of `text`, and fails on fewer than `least`.
std::optional<uint32_t> take_digits(std::string_view& text, int base, int least, int most) {
  uint32_t value = 0;
  int count = 0;
  for (; count < most && !text.empty() && digit_value(text[0]) < base; ++count) {
    value = value * base + digit_value(text[0]);
    text.remove_prefix(1);
  }
  return count < least ? std::nullopt : std::optional(value);
}

/// Takes one character, reading any line ending as "\n".
char take_character(std::string_view& text) {
  const char c = text[0];
  text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return c == '\r' ? '\n' : c;
}

/// Decodes the escape whose backslash has just been taken from `text`.
bool append_escape(std::string& value, std::string_view& text, bool is_bytes) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  std::optional<uint32_t> code = take_digits(text, 8, 1, 3);
  if (!code) {
    const char letter = take_character(text);
    if (letter == '\n') return true;
    if (const size_t index = kLetters.find(letter); index != std::string_view::npos) {
      code = kMeanings[index];
    } else if (letter == 'x' || (!is_bytes && (letter == 'u' || letter == 'U'))) {
      const int count = letter == 'x' ? 2 : (letter == 'u' ? 4 : 8);
      code = take_digits(text, 16, count, count);
    } else {
      value += {'\\', letter};
      return true;
    }
  }
  if (!code || *code > 0x10FFFF) return false;
  if (is_bytes) {
    value += static_cast<char>(*code);
  } else {
    append_utf8(value, *code);
  }
  return true;
}

}  // namespace

int digit_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  const int letter = (c | 0x20) - 'a';
  return letter >= 0 && letter < 6 ? 10 + letter : 16;
}

int base_of(std::string_view text) {
  if (text.size() < 2 || text[0] != '0') return 10;
  switch (text[1] | 0x20) {
    case 'x': return 16;
    case 'o': return 8;
    case 'b': return 2;
    default: return 10;
  }
}

__extension__ std::optional<__int128> integer_value(std::string_view text) {
  const int base = base_of(text);
  __int128 value = 0;
  for (const char c : text.substr(base == 10 ? 0 : 2)) {
    if (c == '_') continue;
    if (__builtin_mul_overflow(value, base, &value) || __builtin_add_overflow(value, digit_value(c), &value)) {
      return std::nullopt;
    }
  }
  return value;
}

double real_value(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '_');
  double value = 0;
  if (std::from_chars(plain.data(), plain.data() + plain.size(), value).ec == std::errc{}) return value;
  const bool tiny = plain.find('-') != std::string::npos ||
                    (plain.find_first_of("eE") == std::string::npos && plain.find_first_not_of('0') == plain.find('.'));
  return tiny ? 0.0 : std::numeric_limits<double>::infinity();
}

void append_utf8(std::string& text, uint32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const int trailing = code_point < 0x800 ? 1 : (code_point < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xFF80U >> trailing) | (code_point >> (6 * trailing)));
  for (int byte = trailing - 1; byte >= 0; --byte)
    text += static_cast<char>(0x80 | ((code_point >> (6 * byte)) & 0x3F));
}

bool append_unescaped(std::string& value, std::string_view body, bool is_raw, bool is_bytes) {
  while (!body.empty()) {
    const char c = take_character(body);
    if (c != '\\' || is_raw || body.empty()) {
      value += c;
    } else if (!append_escape(value, body, is_bytes)) {
      return false;
    }
  }
  return true;
}

}  // namespace tilec::syntax
