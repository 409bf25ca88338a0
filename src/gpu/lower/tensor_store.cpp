#include <fmt/core.h>

#include "gpu/lower/mbarriers.h"
#include "gpu/lower/ops.h"
#include "gpu/lower/tensor_transfer.h"
#include "ir/view_access.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;

/// Whether the copy engine can write this block of a view. It faults on a negative coordinate, and at the ragged end
/// of a row it would write the rest of the 16 bytes.
Operand engine_can_store(Context& context, const Op& op) {
  thread::Builder& b = context.b;
  const ir::ViewAccess view(op);
  Operand can = kTrue;
  for (const ir::Value offset : view.offsets) {
    if (!context.plan.facts[offset].range.is_non_negative())
      can = b.bit_and(can, b.compare(Predicate::Ge, b.to_64_bits(context.scalar(offset)), i64(0)));
  }
  const int inner = context.plan.copy_of(op)->form.inner_axis;
  const ir::Type& type = context.type(view.block);
  if (context.plan.facts[view.extents[inner]].alignment + log2_of(type.bytes()) >= 4) return can;
  const Operand extent = context.scalar(view.extents[inner]);
  const Operand whole_pieces = b.compare(Predicate::Eq, b.bit_and(extent, 16 / type.bytes() - 1), i64(0));
  const Operand before_end =
      b.compare(Predicate::Le, b.to_64_bits(context.scalar(view.offsets[inner])).plus(type.shape[inner]), extent);
  return b.bit_and(can, b.bit_or(whole_pieces, before_end));
}

/// Writes a block of a view from shared memory, an element at a time. It is rare, so it is kept short.
void store_by_elements(Context& context, const Op& op, const SharedTile& source) {
  thread::Builder& b = context.b;
  const ir::ViewAccess view(op);
  const ir::Type& type = context.type(view.block);
  b.count(context.thread_id(), i32(type.size()), context.thread_count(), {}, [&](Operand index) {
    Operand pointer = context.scalar(view.base);
    Operand inside = kTrue;
    for (int axis = 0; axis < view.rank(); ++axis) {
      const uint32_t along = analysis::axis_mask(type.shape, axis);
      const Operand step = along == 0 ? i32(0) : b.shift_right(b.bit_and(index, along), std::countr_zero(along));
      const Operand position = b.add(b.to_64_bits(context.scalar(view.offsets[axis])), b.to_64_bits(step));
      inside = b.bit_and(inside, b.compare(Predicate::Ge, position, i64(0)));
      inside = b.bit_and(inside, b.compare(Predicate::Lt, position, context.scalar(view.extents[axis])));
      pointer = b.offset_pointer(pointer, b.mul(position, context.scalar(view.strides[axis])), type.bytes());
    }
    b.branch(inside, [&] {
      const Operand from = b.add(source.address, context.apply(source.layout.offsets, index));
      const Operand value =
          b.read(fmt::format("ld.shared.b{}", type.bits()), thread::width_for(type.bits()), {b.address(from)});
      if (op.kind == OpKind::ViewAtomic) return emit_reduction(context, op, pointer, value);
      b.effect(fmt::format("st.global.b{}", type.bits()), {b.address(pointer), value});
    });
  });
}

void await_reads(Context& context, thread::BufferId buffer, bool is_in_loop) {
  in_copy_thread(context, [&] { context.b.effect("cp.async.bulk.wait_group.read 0"); });
  context.b.mark(
      {.space = Access::Space::SharedAsync, .is_completion = true, .outlasts_iteration = is_in_loop, .buffer = buffer});
}

}  // namespace

void await_lingering_store(Context& context) {
  if (const auto buffer = std::exchange(context.lingering_store, {})) await_reads(context, *buffer, false);
}

void lower_tensor_store(Context& context, const Op& op) {
  thread::Builder& b = context.b;
  const AsyncCopy& copy = *context.plan.copy_of(op);
  const SharedTile source = context.staged(transferred_tile(op), copy.form, [&](thread::BufferId buffer) {
    if (!copy.lingers) return;
    context.lingering_store = buffer;
    await_reads(context, buffer, true);
  });
  const TensorTransfer transfer(context, op);
  const bool by_lanes = TensorTransfer::is_issued_by_lanes(copy);
  const auto by_engine = [&] {
    mark_copy(context, op);
    (by_lanes ? in_first_warp : in_copy_thread)(context, [&] {
      transfer.start_store(source.address);
      b.effect("cp.async.bulk.commit_group");
      if (!copy.lingers) b.effect("cp.async.bulk.wait_group.read 0");
    });
  };
  const Operand can = op.kind == OpKind::Store || by_lanes ? kTrue : engine_can_store(context, op);
  mark_shared(context, source, false, Access::Space::SharedAsync);
  if (can != kTrue) mark_shared(context, source, false);
  // Only one of the two ways is taken, so each must follow what came before, and neither the other.
  const Access by_threads{.space = Access::Space::Global, .writes = true, .roots = context.plan.aliasing.roots(op)};
  const auto by_elements = [&] {
    b.mark(by_threads);
    store_by_elements(context, op, source);
  };
  can == kTrue ? by_engine() : b.branch(can, by_engine, by_elements);
  // A barrier that the global side needed has cleared the marks above, before the tile was read.
  const Access::Space last_reader = can == kTrue ? Access::Space::SharedAsync : Access::Space::Shared;
  b.mark({.space = last_reader, .is_completion = true, .buffer = *source.buffer});
}

}  // namespace tilec::gpu
