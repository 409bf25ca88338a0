#include "gpu/lower/vector_access.h"

#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;
using ir::Predicate;

/// For each vector that starts at an element of `starts`, how many of its bytes `mask` lets through. The mask is
/// constant over the bits of `vector`, or else a prefix (see GlobalAccess::allow_partial_vectors).
Operands count_bytes(Context& context, const analysis::FactTable& facts, ir::Value mask, const Layout& starts,
                     uint32_t vector, int length, int element_bytes) {
  thread::Builder& b = context.b;
  if ((vector & ~facts[mask].constant_bits()) == 0) {
    Operands bytes = context.get(mask, starts).registers;
    for (Operand& one : bytes) one = b.select(one, i32(length * element_bytes), i32(0));
    return bytes;
  }
  const ir::Op& op = *context.function.definition(mask);
  if (analysis::only_moves_elements(op.kind)) {
    const LinearMap source = analysis::source_index_map(context.function, op);
    return count_bytes(context, facts, op.operands[0], starts.mapped(source), source(vector), length, element_bytes);
  }
  const bool is_bound = op.kind == OpKind::CmpI;
  const auto side = [&](size_t i) {
    return is_bound ? context.get(op.operands[i], starts).registers
                    : count_bytes(context, facts, op.operands[i], starts, vector, length, element_bytes);
  };
  const auto least = [&](Operand x, Operand y) {
    if (x.is_constant() && y.is_constant()) return b.select(b.compare(Predicate::LtU, x, y), x, y);
    return b.pure(fmt::format("min.u{}", thread::bit_count(x.width)), x.width, {x, y});
  };
  const auto below = [&](Operand index, Operand bound) {
    Operand count = least(b.sub(bound, index), constant(index.width, length));
    if (count.width == Width::B64) count = b.low_word(count);
    return b.select(b.compare(op.attributes.predicate, index, bound), b.mul(count, element_bytes), i32(0));
  };
  Operands left = side(0);
  const Operands right = side(1);
  for (size_t i = 0; i < left.size(); ++i) left[i] = is_bound ? below(left[i], right[i]) : least(left[i], right[i]);
  return left;
}

}  // namespace

VectorAccess::VectorAccess(Context& context, const ir::Op& op)
    : layout(context.plan.access_layouts.at(&op)), context_(context), op_(op), mask_(GlobalAccess::mask_of(op)) {
  const GlobalAccess access = context.plan.access(op);
  facts_ = &access.facts();
  if (op.kind == OpKind::Load && context.plan.copy_of(op) == nullptr)
    layout = layout.without_registers(context.plan.facts[op.result()].constant_bits());
  const IndexBits vector = access.vector_bits(layout.register_mask());
  layout = layout.with_leading_registers(vector);
  length = size_t{1} << vector.size();
  bytes = static_cast<int>(length) * ir::byte_width(context.type(op.operands[0]).scalar);
  if (context.type(op.operands[0]).is_tile()) context.plan.remark(op, "vector-width", access.explain(layout));

  starts = layout.without_registers(mask_of(vector));
  pointers = context.get(op.operands[0], starts).registers;
  if (context.space_of(op) == ".shared") pointers[0] = shared_address(context, pointers[0]);
  if (may_end_inside()) {
    for (const Operand& size : unmasked_bytes()) masks.push_back(context.b.compare(Predicate::Eq, size, i32(bytes)));
  } else {
    masks = mask_ ? context.get(mask_, starts).registers : Operands(count(), kTrue);
  }
  for (Operand& one : masks) one = context.b.bit_and(one, takes_part());
}

bool VectorAccess::may_end_inside() const {
  return mask_ && (layout.registers(length - 1) & ~(*facts_)[mask_].constant_bits()) != 0;
}

Operand VectorAccess::takes_part() const {
  return op_.is(ir::WritesGlobal) ? context_.is_first_of(context_.copies_in(layout)) : kTrue;
}

Operands VectorAccess::unmasked_bytes() const {
  if (!mask_) return Operands(count(), i32(bytes));
  const auto elements = static_cast<int>(length);
  return count_bytes(context_, *facts_, mask_, starts, layout.registers(length - 1), elements, bytes / elements);
}

void VectorAccess::for_each_partial(const std::function<void(size_t, const Operands&)>& body) const {
  if (!may_end_inside()) return;
  thread::Builder& b = context_.b;
  const Operands sizes = unmasked_bytes();
  Operand all = i32(0);
  for (const Operand& size : sizes) all = b.bit_or(all, size);
  const Operand has_partial = b.compare(Predicate::Ne, b.bit_and(all, bytes - 1), i32(0));
  if (has_partial == kFalse) return;
  b.branch(b.bit_and(has_partial, takes_part()), [&] {
    for (size_t i = 0; i < count(); ++i) {
      // The copy keeps the guards from being hoisted out of a loop, where they would take registers.
      const Operand rest = b.bit_and(sizes[i].is_constant() ? sizes[i] : b.copy(sizes[i]), bytes - 1);
      Operands guards;
      for (size_t element = 0; element + 1 < length; ++element)
        guards.push_back(b.compare(Predicate::Lt, i32(static_cast<int64_t>(element * bytes / length)), rest));
      if (guards[0] != kFalse) body(i, guards);
    }
  });
}

void VectorAccess::mark(Access::Order order) const {
  const bool writes = op_.is(ir::WritesGlobal);
  // Every copy of an element loads it, so no one thread owns such a load; nor a pointer that several threads hold.
  const uint32_t repeated =
      context_.plan.facts[op_.operands[0]].constant_bits() & (layout.lane_mask() | layout.warp_mask());
  uint32_t owner =
      writes || (layout.replica_bits() == 0 && repeated == 0) ? context_.owner_id(op_.operands[0], layout) : 0;
  const bool accumulates = op_.kind == OpKind::Atomic && op_.attributes.atomic <= ir::AtomicKind::FAdd &&
                           context_.plan.uses.of(op_.result()).empty();
  if (accumulates) owner = Access::kUnordered;  // Additions commute, so their order does not matter.
  context_.b.mark({.space = Access::Space::Global,
                   .writes = writes,
                   .order = order,
                   .roots = context_.plan.aliasing.roots(op_),
                   .owner = owner});
}

}  // namespace tilec::gpu
