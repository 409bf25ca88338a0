#pragma once

#include <string>

#include "syntax/tree.h"

namespace tilec::syntax {

/// The deepest nesting of brackets, blocks or operators that the parser takes.
inline constexpr int kMaxNesting = 200;

/// Parses a whole file of Python 3. Throws CompileError at the first fault.
Tree parse_module(SourceFilePtr file);

/// Parses the first statement of `file`, which may be indented, and does not read what follows it.
Tree parse_first_statement(SourceFilePtr file);

/// A file's bytes as UTF-8 text: drops a byte-order mark, and follows a coding line that names Latin-1.
/// Throws CompileError for any other encoding that is needed to read the file.
SourceFilePtr decode_source(std::string path, std::string bytes);

/// The tree as JSON lists, one line for each top-level statement.
std::string dump(const Tree& tree);

}  // namespace tilec::syntax
