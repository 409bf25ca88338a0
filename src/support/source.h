#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tilec {

/// The text of a file, or of the lines of it that hold one function.
struct SourceFile {
  std::string path;
  std::string text;         ///< UTF-8
  uint32_t first_line = 1;  ///< The line of the file at which `text` starts.

  /// One line without its ending, numbered as in the file. Empty if `text` does not hold it.
  std::string_view line(uint32_t number) const;
};

using SourceFilePtr = std::shared_ptr<const SourceFile>;

/// A range of source text. Lines are the file's own and columns count bytes, both from 1; the end is exclusive.
struct Span {
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t end_line = 0;
  uint32_t end_column = 0;

  bool operator==(const Span&) const = default;
};

/// A place in user code.
struct SourceLocation {
  SourceFilePtr file;  ///< Null where there is no such place.
  Span span;
  std::string function;

  /// "path:line:column", with the column counted in characters as editors do.
  std::string to_string() const;

  /// The start of the span in characters, from 1.
  uint32_t character_column() const;

  /// The source line and a row of carets under the span, both indented. Empty if the text is not at hand.
  std::string excerpt() const;
};

}  // namespace tilec
