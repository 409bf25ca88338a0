#pragma once

#include <span>

#include "ir/function.h"

namespace tilec::ir {

inline bool is_view_access(OpKind kind) {
  return kind == OpKind::ViewLoad || kind == OpKind::ViewStore || kind == OpKind::ViewAtomic;
}

/// The operands of a CheckDescriptor, ViewLoad, ViewStore or ViewAtomic, by name. It borrows from the operation.
struct ViewAccess {
  explicit ViewAccess(const Op& op) {
    const bool writes = op.is(WritesGlobal);
    const size_t lists = op.kind == OpKind::CheckDescriptor ? 2 : 3;
    const size_t count = (op.operands.size() - (writes ? 2 : 1)) / lists;
    const std::span<const Value> operands = op.operands;
    base = operands[0];
    extents = operands.subspan(1, count);
    strides = operands.subspan(1 + count, count);
    if (op.kind == OpKind::CheckDescriptor) return;
    offsets = operands.subspan(1 + 2 * count, count);
    block = writes ? op.operands.back() : op.result();
  }

  int rank() const { return static_cast<int>(extents.size()); }

  Value base;
  std::span<const Value> extents;
  std::span<const Value> strides;
  std::span<const Value> offsets;
  Value block;  ///< The tile that is loaded or written, of the view's rank.
};

}  // namespace tilec::ir
