#pragma once

#include "cpu/plan.h"

// Each function sets the action of a step, and whatever that action needs, for one family of operations.

namespace tilec::cpu {

/// Constant, Arange, ProgramId and NumPrograms.
void plan_source(Step& step);
void plan_elementwise(Step& step, ElementLoop loop);
void plan_libdevice(Step& step, const ir::Function& function);
void plan_inline_asm(Step& step, const ir::Function& function);
/// Hint, Bitcast, and the operations on shapes.
void plan_rearrangement(Step& step);
void plan_dot(Step& step, const ir::Function& function);
/// Loads, stores and atomics, through pointers or a view.
void plan_memory(Step& step);
/// CheckDescriptor, Barrier, Exit, Assert, Assume and Print.
void plan_effect(Step& step);

/// A Reduce or Scan whose region is one commutative operation, with `loop` as that operation's loop.
void plan_simple_combination(Step& step, const ir::Function& function, ElementLoop loop);
/// Any other. The steps of its region follow it, end with Program::leave_region, and `target` is the step after them.
void plan_combination(Step& step);

/// The rule for an elementwise operation on affine tiles and boxes, or null.
SymbolicRule symbolic_rule(ir::OpKind kind);

// The edges of control flow. A step's `op` is the If, For or While.

/// Jumps to the second region unless the condition holds.
void enter_if(Program& program, const Step& step);
void leave_branch(Program& program, const Step& step);
/// Jumps past the loop if it has no iterations.
void enter_for(Program& program, const Step& step);
void repeat_for(Program& program, const Step& step);
void enter_while(Program& program, const Step& step);
/// Closes the first region, and jumps past the loop unless it yields true.
void test_while(Program& program, const Step& step);
void repeat_while(Program& program, const Step& step);

WaitInfo analyze_wait(const ir::Function& function, const ir::Op& loop);

}  // namespace tilec::cpu
