// The operations of thread-level kernels, other than the all-reduce. Their pointers are generic addresses, so one may
// point to either global or shared memory.

#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;

Operand shared_array(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const int bytes = op.attributes.dims[0] * ir::byte_width(context.type(op.result()).scalar);
  return b.pure("cvta.shared.u64", Width::B64, {b.widen(b.buffer_address(b.new_buffer(bytes, 16, true)), false)});
}

Operand result_of(Context& context, const ir::Op& op) {
  const auto operand = [&](size_t index) { return context.scalar(op.operands[index]); };
  const int bits = context.type(op.result()).bits();
  const std::string& mode = op.attributes.text;
  switch (op.kind) {
    case OpKind::ThreadId: return context.thread_id();
    case OpKind::SharedArray: return shared_array(context, op);
    case OpKind::Shuffle: return shuffle(context, operand(0), bits, mode, operand(1), op.attributes.pack, operand(2));
    case OpKind::Vote:
      return context.b.read(fmt::format("vote.sync.{}.{}", mode, bits == 1 ? "pred" : "b32"), thread::width_for(bits),
                            {operand(0), operand(1)});
    default: TILEC_UNREACHABLE();
  }
}

}  // namespace

Operand shared_address(Context& context, Operand pointer) {
  return context.b.low_word(context.b.pure("cvta.to.shared.u64", Width::B64, {pointer}));
}

void lower_thread_level(Context& context, const ir::Op& op) {
  if (op.kind == OpKind::AllReduce) return lower_all_reduce(context, op);
  if (op.kind == OpKind::WarpBarrier) return context.b.effect("bar.warp.sync", {context.scalar(op.operands[0])});
  context.define_scalar(op.result(), result_of(context, op));
}

}  // namespace tilec::gpu
