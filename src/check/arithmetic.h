#pragma once

#include <optional>
#include <string>

#include "check/kernel_facts.h"
#include "check/regions.h"
#include "cpu/program.h"

// The checks on single operations. Each runs after the operation, and after propagate_labels.

namespace tilec::check {

/// Marks the elements of a 32-bit result that are not the exact one.
void label_wraps(cpu::Program& program, const ir::Op& op, WrapWatch watch);

/// Marks the elements of an integer quotient or remainder whose divisor is zero.
void label_zero_divisors(cpu::Program& program, const ir::Op& op);

struct BrokenPromise {
  int lane;
  std::string message;
};

/// The first element for which a Hint or Assume is false. Undefined elements are passed over.
std::optional<BrokenPromise> find_broken_promise(const cpu::Program& program, const ir::Op& op, const Regions& regions);

/// For a Slice whose run-time start, as the operation takes it, leaves the tile.
std::string bad_index_message(const ir::Function& function, const ir::Op& slice, int64_t start);

}  // namespace tilec::check
