#include "analysis/aliasing.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using analysis::Aliasing;
using ir::OpKind;

/// Puts the arrays first in the function, where every access can name them.
std::vector<ir::Op*> gather_arrays(ir::Function& function) {
  std::vector<ir::Op*> arrays;
  rewrite_ops(function, [&](ir::Builder&, ir::Op& op) {
    if (op.kind == OpKind::SharedArray) arrays.push_back(&op);
    return op.kind != OpKind::SharedArray;
  });
  function.body().ops.insert(function.body().ops.begin(), arrays.begin(), arrays.end());
  return arrays;
}

ir::Value mask_of(const ir::Op& access) {
  return access.kind == OpKind::AtomicCas ? ir::Value() : access.operand_or_none(access.kind == OpKind::Load ? 1 : 2);
}

}  // namespace

void guard_shared_arrays(ir::Function& function) {
  if (!function.is_thread_level()) return;
  const std::vector<ir::Op*> arrays = gather_arrays(function);
  const Aliasing aliasing(function, Aliasing::Grain::SharedArray);
  rewrite_ops(function, [&](ir::Builder& b, const ir::Op& op) {
    if (!op.is(ir::ReadsGlobal | ir::WritesGlobal) || (aliasing.roots(op) & Aliasing::kShared) != 0) return true;
    const auto address = [&](ir::Value pointer) {
      return b.value(OpKind::Bitcast, {pointer}, ir::Type::of(ir::Scalar::I64));
    };
    const ir::Value mask = mask_of(op);
    ir::Value is_fine = mask ? b.binary(OpKind::Xor, mask, b.boolean(true)) : b.boolean(false);
    for (const ir::Op* array : arrays) {
      if ((aliasing.roots_of(array->result()) & aliasing.roots(op)) == 0) continue;
      const int64_t bytes = int64_t{array->attributes.dims[0]} * ir::byte_width(b.type(array->result()).scalar);
      const int64_t starts = std::max<int64_t>(bytes - ir::byte_width(b.type(op.operands[0]).scalar) + 1, 0);
      const ir::Value offset = b.binary(OpKind::Sub, address(op.operands[0]), address(array->result()));
      is_fine = b.binary(OpKind::Or, is_fine, b.compare(ir::Predicate::LtU, offset, b.i64(starts)));
    }
    b.op(OpKind::Assert, {is_fine}, {}, {.text = std::string(kOutsideSharedArray)});
    return true;
  });
}

}  // namespace tilec::passes
