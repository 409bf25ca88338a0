#include "gpu/lower/deferred_dot.h"

#include "gpu/lower/ops.h"

namespace tilec::gpu {

DeferredDot::DeferredDot(Context& context, const ir::Op& loop, const ir::Op& dot, const ChannelReader& reader)
    : context_(context),
      loop_(loop),
      dot_(dot),
      reader_(reader),
      layout_(context.plan.dots.at(&dot).operand(DotLayout::A)),
      bits_(context.type(dot.operands[DotLayout::A]).bits()),
      left_(context.b.copies(Operands(layout_.register_count() * bits_ / 32, i32(0)))) {}

Operands DeferredDot::make_ready(const Tile& sum) const {
  context_.b.assign_all(sum.registers, context_.get(dot_.operands[2], sum.layout).registers);
  return context_.b.pack(context_.get(dot_.operands[DotLayout::A], layout_).registers, bits_);
}

void DeferredDot::start(const Tile& sum, Operand is_one) const {
  context_.b.set_location(dot_.location);
  context_.in_other_iteration(loop_, [&] {
    reader_.define_previous_loads();
    context_.define(dot_.operands[DotLayout::A], Tile{layout_, context_.b.unpack(left_, bits_, layout_.register_count()), bits_});
    start_wgmma(context_, dot_, sum, is_one);
  });
}

}  // namespace tilec::gpu
