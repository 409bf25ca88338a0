#include "gpu/lower/deferred_dot.h"

#include <algorithm>

namespace tilec::gpu {

DeferredDots::DeferredDots(Context& context, const ir::Op& loop, const CarriedValues& carried, const ChannelReader& reader)
    : context_(context),
      loop_(loop),
      dots_(context.schedule.loops.at(&loop).running),
      carried_(carried),
      reader_(reader),
      layout_(context.plan.dots.at(dots_[0].dot).operand(DotLayout::A)) {
  for (const auto& [dot, index] : dots_) {
    const ir::Value left = dot->operands[DotLayout::A];
    if (std::ranges::count(operands_, left) != 0) continue;
    operands_.push_back(left);
    for (int i = 0; i < layout_.register_count() * context.type(left).bits() / 32; ++i)
      words_.push_back(context.b.copy(i32(0)));
  }
}

Operands DeferredDots::advance() const {
  Operands words;
  for (const ir::Value left : operands_)
    words = concatenated({words, context_.b.pack(context_.get(left, layout_).registers, context_.type(left).bits())});
  return words;
}

bool DeferredDots::computes_operand(const ir::Op& op) const {
  return !op.results.empty() && std::ranges::count(operands_, op.result()) != 0;
}

void DeferredDots::start(Operand is_one) const {
  context_.in_other_iteration(loop_, [&] {
    reader_.define_previous_loads();
    std::span<const Operand> words = words_;
    for (const ir::Value left : operands_) {
      const int bits = context_.type(left).bits();
      const size_t count = layout_.register_count() * bits / 32;
      context_.define(left, Tile{layout_, context_.b.unpack(words.first(count), bits, layout_.register_count()), bits});
      words = words.subspan(count);
    }
    for (const auto& [dot, index] : dots_) {
      context_.b.set_location(dot->location);
      start_wgmma(context_, *dot, carried_.tile(index), is_one);
    }
  });
}

}  // namespace tilec::gpu
