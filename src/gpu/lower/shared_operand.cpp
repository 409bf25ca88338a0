#include "gpu/lower/shared_operand.h"

#include "gpu/lower/ops.h"

namespace tilec::gpu {

SharedOperand::SharedOperand(Context& context, const ir::Op& dot, DotLayout::Side side)
    : context_(context), layout_(context.plan.dots.at(&dot)), side_(side) {
  const ir::Value value = dot.operands[side];
  const ir::Type& type = context.type(value);
  const DotSchedule& schedule = context.schedule.dots.at(&dot);
  // A dot that runs across iterations is still reading what the last one staged.
  const auto await_last_iteration = [&](thread::BufferId buffer) {
    if (!context.carried_accumulators.contains(&dot) || schedule.is_invariant[side]) return;
    await_dot(context, &dot);
    context.b.mark(
        {.space = Access::Space::SharedAsync, .is_completion = true, .outlasts_iteration = true, .buffer = buffer});
  };
  tile_ = schedule.is_in_place[side]
              ? *context.in_shared(value)
              : context.staged(value, PanelForm::of(type, staging_axis(context, dot, side)), await_last_iteration);
  const PanelForm form = *readable_form(type, side, tile_.layout);
  transposed_ = form.inner_axis != type.rank() - (side == DotLayout::A ? 1 : 2);
  offsets_ = tile_.layout.through(layout_.operand_map(side)).offsets;

  // For wgmma the four warps of a group give one descriptor, and otherwise one thread gives them all.
  const bool is_wgmma = layout_.unit() == DotLayout::Unit::Wgmma;
  LinearMap group = layout_.accumulator().mapped(offsets_).threads;
  group.images.erase(group.images.begin(), group.images.begin() + kLaneBits);
  group.images[0] = group.images[1] = 0;
  const Operand start = context.b.add(
      tile_.address, is_wgmma && mask_of(group.images) != 0 ? context.apply(group, context.warp_id()) : i32(0));
  const int panel_bytes = transposed_ ? layout_.k() * form.row_bytes : 16;
  const int version = is_wgmma ? 0 : 1;
  low_word_ = context.b.shift_right(start, 4).plus(int64_t{panel_bytes / 16} << 16);
  high_word_ = i32(int64_t{8 - log2_of(form.row_bytes)} << 30 | version << 14 | 8 * form.row_bytes / 16);
}

Operand SharedOperand::descriptor(uint32_t index, int k) const {
  const uint32_t offset = offsets_(index) + tile_.layout.offsets(layout_.k_index(side_, k));
  return context_.b.pure("mov.b64 $0, {$1, $2}", Width::B64, {low_word_.plus(offset / 16), high_word_});
}

void SharedOperand::mark_read(Context::RunningDot& running) const {
  if (!tile_.buffer) return;
  mark_shared(context_, tile_, false, Access::Space::SharedAsync);
  running.reads.push_back(*tile_.buffer);
}

}  // namespace tilec::gpu
