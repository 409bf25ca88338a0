#pragma once

#include "ir/function.h"

namespace tilec::cpu {

/// The operands of any load, store or atomic, by role. Those that it lacks are none.
struct MemoryOperands {
  explicit MemoryOperands(const ir::Op& op) : pointers(op.operands[0]) {
    using enum ir::OpKind;
    is_view = op.kind == ViewLoad || op.kind == ViewStore || op.kind == ViewAtomic;
    if (op.kind == Load) {
      mask = op.operand_or_none(1);
      other = op.operand_or_none(2);
    } else if (op.kind == Store || op.kind == Atomic) {
      values = op.operands[1];
      mask = op.operand_or_none(2);
    } else if (op.kind != ViewLoad) {
      values = op.operands.back();
      if (op.kind == AtomicCas) expected = op.operands[1];
    }
    elements = values ? values : op.result();
  }

  ir::Value pointers;  ///< For a view, its base.
  ir::Value mask;
  ir::Value other;
  ir::Value values;  ///< What is written.
  ir::Value expected;
  ir::Value elements;  ///< A value with the shape and type of what is read or written.
  bool is_view = false;
};

/// "load", "store", "atomic" or "slice".
inline const char* access_noun(const ir::Op& op) {
  if (op.kind == ir::OpKind::Slice) return "slice";
  if (!op.is(ir::WritesGlobal)) return "load";
  return op.is(ir::ReadsGlobal) ? "atomic" : "store";
}

}  // namespace tilec::cpu
