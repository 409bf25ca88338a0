#pragma once

#include <functional>
#include <optional>

#include "frontend/value.h"

// Where paths meet, after a branch or at the top of a loop, a variable may hold a different value on each path. Its
// *form* is what the paths agree on: the same tuples and views, with a *hole* for each leaf that differs. A hole is a
// Tensor with a type and no id, and becomes one result of the If or one value that the loop carries.

namespace tilec::frontend {

class Emitter;

bool is_hole(const Value& leaf);

/// Nothing if the two values differ in a way that only the compiler could see, such as in type.
std::optional<Value> common_form(const Value& left, const Value& right);

/// `value` with a hole for each tensor whose id is `first_id` or later.
Value form_since(const Value& value, uint32_t first_id);

/// Rebuilds `form` with each leaf replaced by `replace(leaf, the leaf of other at that place)`.
Value map_leaves(const Value& form, const Value& other,
                 const std::function<Value(const Value&, const Value&)>& replace);

/// Appends to `ids` what `value` has for each hole of `form`. A path on which the variable is never read may have no
/// value or an unrelated one, and gives zeros.
void supply(Emitter& emit, const Value& form, const std::optional<Value>& value, ir::Values& ids);

/// `form` with its holes filled, in order, by `make_id`.
Value fill(const Value& form, const std::function<ir::Value(const Type&)>& make_id);

}  // namespace tilec::frontend
