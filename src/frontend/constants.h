#pragma once

#include <optional>
#include <string_view>

#include "frontend/host.h"
#include "syntax/tree.h"

// Python's rules for compile-time values. Whatever these do not model, they pass on to the Host.

namespace tilec::frontend {

using syntax::Operator;

/// The operator's name in Python's `operator` module, less any trailing underscore: "add", "lshift", "lt".
std::string_view function_name(Operator op);

bool truth(Host& host, const Value& value);

/// Python's `is`, except that equal numbers, strings and types count as one object.
bool identical(const Value& left, const Value& right);
bool equal(Host& host, const Value& left, const Value& right);

/// Any binary operator or comparison but `is` and `in`.
Value fold_binary(Host& host, Operator op, const Value& left, const Value& right);
Value fold_unary(Host& host, Operator op, const Value& operand);
Value fold_subscript(Host& host, const Value& object, const Value& index);

/// The items that iterating over `value` gives.
Values iterate(Host& host, const Value& value);

/// How many values a range with compile-time bounds has.
Integer range_length(Integer start, Integer stop, Integer step);

}  // namespace tilec::frontend
