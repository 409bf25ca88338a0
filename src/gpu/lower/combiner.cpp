#include "gpu/lower/combiner.h"

#include <algorithm>
#include <utility>

namespace tilec::gpu {

namespace {

/// Operands that are spread from smaller tiles, as in a search of a short table, can be computed in any layout. Each
/// thread then takes whole lines, and needs no shuffle, unless that leaves it more than its share.
Layout layout_for_recomputed(const Context& context, const ir::Op& reduce) {
  constexpr int kMostLineBits = 5;
  const Layout usual = context.held_layout(reduce.operands[0]);
  const ir::Type& type = context.type(reduce.operands[0]);
  const uint32_t along = analysis::axis_mask(type.shape, reduce.attributes.axis);
  const LinearMap from_result{analysis::bits_of(static_cast<uint32_t>(type.size() - 1) & ~along)};
  const Layout by_lines = context.layout_of(reduce.result()).mapped(from_result).covering(along);
  return std::popcount(along) <= kMostLineBits && by_lines.register_count() <= usual.register_count() ? by_lines
                                                                                                      : usual;
}

}  // namespace

Tiles Combiner::operands() const {
  const auto stored = std::ranges::find_if(
      op_.operands, [&](ir::Value value) { return context_.plan.residence[value.id] != Residence::Recomputed; });
  Layout layout = context_.layout_of(op_.result());
  if (op_.kind == ir::OpKind::Reduce)
    layout = stored != op_.operands.end() ? context_.held_layout(*stored) : layout_for_recomputed(context_, op_);
  Tiles tiles;
  for (const ir::Value operand : op_.operands) tiles.push_back(context_.get(operand, layout));
  return tiles;
}

Operands Combiner::combine(const Operands& left, const Operands& right) const {
  const ir::Block& region = op_.regions[0];
  if (simple_) return lower_elementwise(context_, *region.ops[0], {left, right});
  for (size_t i = 0; i < left.size(); ++i) {
    context_.define_scalar(region.arguments[i], left[i]);
    context_.define_scalar(region.arguments[left.size() + i], right[i]);
  }
  lower_block(context_, region);
  context_.b.set_location(op_.location);
  Operands results;
  for (const ir::Value value : region.yielded()) results.push_back(context_.scalar(value));
  return results;
}

Operands Combiner::combine_mutually(const Operands& own, const Operands& other) const {
  const bool may_fuse = std::exchange(context_.may_fuse, context_.may_fuse && !simple_);
  Operands combined = combine(own, other);
  context_.may_fuse = may_fuse;
  return combined;
}

Operands Combiner::neighbour(const Tiles& tiles, const Operands& own, int lane_bit) const {
  Operands other;
  for (size_t i = 0; i < own.size(); ++i)
    other.push_back(shuffle(context_, own[i], tiles[i].bits, "bfly", i32(1 << lane_bit)));
  return other;
}

Operands Combiner::combine_pair(const Operands& own, const Operands& other, Operand own_is_right) const {
  return simple_ ? combine_mutually(own, other)
                 : combine(select(own_is_right, other, own), select(own_is_right, own, other));
}

Operands Combiner::select(Operand condition, const Operands& if_true, const Operands& if_false) const {
  Operands chosen;
  for (size_t i = 0; i < if_true.size(); ++i) chosen.push_back(context_.b.select(condition, if_true[i], if_false[i]));
  return chosen;
}

Operands Combiner::element(const Tiles& tiles, uint32_t index) {
  Operands registers;
  for (const Tile& tile : tiles) registers.push_back(tile.at(index));
  return registers;
}

Tiles Combiner::build(const Tiles& model, const Layout& layout, const std::function<Operands(uint32_t)>& make) {
  Tiles tiles;
  for (const Tile& tile : model) tiles.push_back({layout, {}, tile.bits});
  for (int r = 0; r < layout.register_count(); ++r) {
    const Operands registers = make(layout.registers(r));
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i].registers.push_back(registers[i]);
  }
  return tiles;
}

Layout Combiner::gathered_from_warps(const Layout& layout, uint32_t mask) {
  mask &= layout.warp_mask();
  // A few values are quicker to read as vectors than to shuffle.
  const bool few = layout.register_count() << std::popcount(mask) <= 8;
  Layout result = layout;
  IndexBits& threads = result.threads.images;
  for (const uint32_t bit : analysis::bits_of(mask)) {
    threads[result.thread_bit_of(bit)] = 0;
    const int idle_lane = result.thread_bit_of(0);
    if (!few && idle_lane < kLaneBits) threads[idle_lane] = bit;
  }
  return result.covering(mask);
}

}  // namespace tilec::gpu
