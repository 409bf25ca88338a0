#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilec::syntax {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// The value of a digit in bases up to 16; 16 for any other character.
int digit_value(char c);

/// 16, 8 or 2 if `text` starts with that base's prefix, otherwise 10.
int base_of(std::string_view text);

/// The value of an Integer token, unless it needs more than 127 bits.
__extension__ std::optional<__int128> integer_value(std::string_view text);

/// The value of a Real token. Past the range of a double it is infinite or zero, as in Python.
double real_value(std::string_view text);

void append_utf8(std::string& text, uint32_t code_point);

/// Appends the value of a string literal's body. Returns false on a malformed escape. `\N{name}` stays as written.
bool append_unescaped(std::string& value, std::string_view body, bool is_raw, bool is_bytes);

}  // namespace tilec::syntax
