#pragma once

#include <span>

#include "frontend/objects.h"
#include "support/source.h"

// The library has one table of builtins for each family. registry.cpp joins them with the types, the modules and the
// functions of standard.py, and implements `library_member`.

namespace tilec::frontend {

using BuiltinTable = std::span<const BuiltinSpec>;

BuiltinTable python_builtins();
BuiltinTable type_builtins();
BuiltinTable shape_builtins();
BuiltinTable math_builtins();
BuiltinTable memory_builtins();
BuiltinTable view_builtins();
BuiltinTable reduction_builtins();
BuiltinTable dot_builtins();
BuiltinTable program_builtins();
BuiltinTable simt_builtins();
BuiltinTable libdevice_builtins();

/// Whether `file` is the part of the library that is written in the tile language.
bool is_library_source(const SourceFile* file);

}  // namespace tilec::frontend
