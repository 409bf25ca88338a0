#pragma once

#include <string_view>
#include <vector>

#include "syntax/tree.h"

// Questions about variables that the syntax alone answers.

namespace tilec::frontend {

using Names = std::vector<std::string_view>;

/// Adds each name that the code might assign to, with repeats.
void add_assigned_names(syntax::Statements statements, Names& names);
/// The names whose items are assigned to, which in a kernel rebinds them.
void add_indexed_names(syntax::Statements statements, Names& names);
void add_assigned_names(const syntax::Expression& expression, Names& names);
/// Adds the names in an assignment's target.
void add_target_names(const syntax::Expression& target, Names& names);

/// Whether `statements` mention the variable of `loop` below it, other than inside a loop over the same name.
bool outlives_loop(const syntax::Statement& loop, syntax::Statements statements);

}  // namespace tilec::frontend
