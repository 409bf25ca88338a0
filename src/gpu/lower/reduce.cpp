#include <fmt/core.h>

#include <utility>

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

Tiles reduce_registers(const Combiner& combiner, Tiles tiles, uint32_t mask) {
  for (const uint32_t bit : analysis::bits_of(mask & tiles[0].layout.register_mask())) {
    Layout half = tiles[0].layout;
    std::erase(half.registers.images, bit);
    tiles = Combiner::build(tiles, half, [&](uint32_t index) {
      return combiner.combine(Combiner::element(tiles, index), Combiner::element(tiles, index | bit));
    });
  }
  return tiles;
}

/// Reduces into Layout::scattered. At each step two lanes swap the halves of their registers that the other is to
/// finish, so the work halves every time, where a butterfly repeats all of it.
Tiles reduce_and_scatter(Context& context, const Combiner& combiner, Tiles tiles, uint32_t mask) {
  tiles = reduce_registers(combiner, std::move(tiles), mask);
  const Layout target = tiles[0].layout.scattered(mask);
  for (int lane = 0; lane < kLaneBits; ++lane) {
    Layout half = tiles[0].layout;
    const uint32_t bit = target.threads.images[lane];
    if (std::exchange(half.threads.images[lane], bit) == bit) continue;
    std::erase(half.registers.images, bit);
    const Operand is_upper = context.thread_bit(lane);
    tiles = Combiner::build(tiles, half, [&](uint32_t index) {
      const Operands lower = Combiner::element(tiles, index);
      const Operands upper = Combiner::element(tiles, index | bit);
      return combiner.combine(combiner.select(is_upper, upper, lower),
                              combiner.neighbour(tiles, combiner.select(is_upper, lower, upper), lane));
    });
  }
  return tiles;
}

}  // namespace

bool has_warp_instruction(const Combiner& combiner, int bits) {
  return bits == 32 && warp_instruction(combiner.simple()) != nullptr;
}

Tiles reduce_within_warps(Context& context, const Combiner& combiner, Tiles tiles, uint32_t mask) {
  tiles = reduce_registers(combiner, std::move(tiles), mask);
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
  const LinearMap to_result = LinearMap::without(mask, analysis::index_bit_count(shape));
  Tiles tiles = combiner.operands();
  const Layout& held = tiles[0].layout;
  const bool crosses_warps = (held.warp_mask() & mask) != 0;
  const bool stays_scattered = held.scattered(mask).mapped(to_result).threads == context.layout_of(op.result()).threads;
  Layout partial = stays_scattered ? held.scattered(mask) : held;
  // Shared memory can give the copies back, so on the way there scattering always pays.
  if (stays_scattered || crosses_warps) tiles = reduce_and_scatter(context, combiner, std::move(tiles), mask);
  tiles = reduce_within_warps(context, combiner, std::move(tiles), mask);
  if (crosses_warps) {
    for (uint32_t& bit : partial.registers.images) bit &= ~mask;
    for (int lane = 0; lane < kLaneBits; ++lane) partial.threads.images[lane] &= ~mask;
    tiles = reduce_within_warps(context, combiner,
                                exchange(context, tiles, Combiner::gathered_from_warps(partial.compact(), mask)), mask);
  }
  for (size_t i = 0; i < tiles.size(); ++i) {
    tiles[i].layout = tiles[i].layout.mapped(to_result);
    context.define(op.results[i], std::move(tiles[i]));
  }
}

}  // namespace tilec::gpu
