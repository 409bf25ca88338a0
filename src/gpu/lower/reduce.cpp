#include <fmt/core.h>

#include "gpu/lower/combiner.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;

/// The `redux.sync` that reduces a whole warp's 32-bit integers, or null.
const char* warp_instruction(std::optional<OpKind> kind) {
  switch (kind.value_or(OpKind::Yield)) {
    case OpKind::Add: return "add.s32";
    case OpKind::MinS: return "min.s32";
    case OpKind::MinU: return "min.u32";
    case OpKind::MaxS: return "max.s32";
    case OpKind::MaxU: return "max.u32";
    case OpKind::And: return "and.b32";
    case OpKind::Or: return "or.b32";
    case OpKind::Xor: return "xor.b32";
    default: return nullptr;
  }
}

/// Three shuffles take longer than one `redux`.
constexpr int kFewestBitsForRedux = 3;

}  // namespace

bool has_warp_instruction(const Combiner& combiner, int bits) {
  return bits == 32 && warp_instruction(combiner.simple()) != nullptr;
}

Tiles reduce_within_warps(Context& context, const Combiner& combiner, Tiles tiles, uint32_t mask) {
  for (const uint32_t bit : analysis::bits_of(mask & tiles[0].layout.register_mask())) {
    Layout half = tiles[0].layout;
    std::erase(half.registers.images, bit);
    tiles = Combiner::build(tiles, half, [&](uint32_t index) {
      return combiner.combine(Combiner::element(tiles, index), Combiner::element(tiles, index | bit));
    });
  }
  const uint32_t lanes = mask & tiles[0].layout.lane_mask();
  Layout reduced = tiles[0].layout;
  for (uint32_t& bit : reduced.threads.images) bit &= ~lanes;
  const bool whole_warps = has_warp_instruction(combiner, tiles[0].bits) && reduced.lane_mask() == 0 &&
                           std::popcount(lanes) >= kFewestBitsForRedux;
  return Combiner::build(tiles, reduced, [&](uint32_t index) {
    Operands value = Combiner::element(tiles, index);
    if (whole_warps) {
      // Lanes that hold copies take part too, which only a sum or a parity would notice.
      if (combiner.simple() == OpKind::Add || combiner.simple() == OpKind::Xor)
        value[0] = context.b.select(context.is_first_of(tiles[0].layout.replica_bits() % 32), value[0], i32(0));
      const std::string opcode = fmt::format("redux.sync.{} $0, $1, -1", warp_instruction(combiner.simple()));
      return Operands{context.b.read(opcode, Width::B32, value)};
    }
    uint32_t lane_bits = 0;
    for (const uint32_t bit : analysis::bits_of(lanes)) {
      value = combiner.combine_mutually(value, combiner.neighbour(tiles, value, tiles[0].layout.thread_bit_of(bit)));
      lane_bits |= 1U << tiles[0].layout.thread_bit_of(bit);
    }
    // The lanes combined in different orders. Unless that cannot matter, or only the first is read next, all take its
    // result.
    for (size_t i = 0; i < value.size() && lanes != 0 && !combiner.simple() && (reduced.warp_mask() & mask) == 0; ++i) {
      value[i] =
          shuffle(context, value[i], tiles[i].bits, "idx", context.b.bit_and(context.thread_id(), 31 & ~lane_bits));
    }
    return value;
  });
}

void lower_reduce(Context& context, const ir::Op& op) {
  const Combiner combiner(context, op);
  const ir::Shape& shape = context.type(op.operands[0]).shape;
  const uint32_t mask = analysis::axis_mask(shape, op.attributes.axis);
  Tiles tiles = reduce_within_warps(context, combiner, combiner.operands(), mask);
  if ((tiles[0].layout.warp_mask() & mask) != 0) {
    tiles = reduce_within_warps(context, combiner,
                                exchange(context, tiles, Combiner::gathered_from_warps(tiles[0].layout, mask)), mask);
  }
  for (size_t i = 0; i < tiles.size(); ++i) {
    tiles[i].layout = tiles[i].layout.mapped(LinearMap::without(mask, analysis::index_bit_count(shape)));
    context.define(op.results[i], std::move(tiles[i]));
  }
}

}  // namespace tilec::gpu
