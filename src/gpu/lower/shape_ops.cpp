#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

constexpr int kLargestTable = 32768;

int bit_count(const Context& context, ir::Value value) { return analysis::index_bit_count(context.type(value).shape); }

}  // namespace

void lower_join(Context& context, const ir::Op& op) {
  const Layout& layout = context.layout_of(op.result());
  const Layout half = layout.mapped(LinearMap::without(1, bit_count(context, op.result())));
  const Tile left = context.get(op.operands[0], half);
  const Tile right = context.get(op.operands[1], half);
  const int thread_bit = layout.thread_bit_of(1);
  Tile result{layout, {}, left.bits};
  for (int r = 0; r < layout.register_count(); ++r) {
    const Operand is_right =
        thread_bit >= 0 ? context.thread_bit(thread_bit) : constant(Width::Pred, layout.registers(r) & 1);
    result.registers.push_back(context.b.select(is_right, right.registers[r], left.registers[r]));
  }
  context.define(op.result(), std::move(result));
}

void lower_split(Context& context, const ir::Op& op) {
  const Layout& layout = context.layout_of(op.result());
  const Layout half = layout.mapped({analysis::bits_of(((1U << bit_count(context, op.result())) - 1) << 1)});
  const Tile both = context.get(op.operands[0], half.with_leading_registers({1}));
  for (const uint32_t side : {0, 1})
    context.define(op.results[side], Tile{layout, both.arranged(half, side).registers, both.bits});
}

void lower_gather(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const ir::Type& source = context.type(op.operands[0]);
  const ir::Shape& shape = context.type(op.result()).shape;
  const Tile indices = context.get(op.operands[1], context.layout_of(op.result()));
  const Tile values = context.get(op.operands[0], context.held_layout(op.operands[0]));
  const uint32_t along = analysis::axis_mask(source.shape, op.attributes.axis);

  // From the index of a result element to that of the start of its line in the source.
  LinearMap line;
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    const uint32_t first = analysis::axis_mask(source.shape, axis) & -analysis::axis_mask(source.shape, axis);
    for (int step = 1; step < shape[axis]; step *= 2)
      line.images.push_back(axis == op.attributes.axis ? 0 : first * step);
  }
  const Layout lines = indices.layout.mapped(line);

  // A large source passes in rounds. Those over lines that both sides hold in registers add no loads.
  uint32_t rounds = 0;
  const auto table_bytes = [&] { return bytes_of(source) >> std::popcount(rounds); };
  const auto add_rounds = [&](uint32_t bits, int most_bytes) {
    for (bits &= values.layout.register_mask(); (bits & ~rounds) != 0 && table_bytes() > most_bytes;)
      rounds |= std::bit_floor(bits & ~rounds);
  };
  add_rounds(lines.register_mask(), kLargestTable);
  if (context.plan.options.is_thrifty) add_rounds(~0U, kLargestTable);
  SharedLayout layout{LinearMap::without(rounds, bit_count(context, op.operands[0])), source.bytes()};
  for (uint32_t& offset : layout.offsets.images) offset *= source.bytes();
  const SharedTile table = allocate_shared(context, layout, table_bytes());

  const std::string load = fmt::format("ld.shared.b{}", 8 * source.bytes());
  const Operands loaded = b.variables(thread::width_for(8 * source.bytes()), lines.register_count());
  const uint32_t asked = rounds & ~lines.register_mask();  // These depend on the thread or on the indices.
  if (asked != 0) b.assign_all(loaded, Operands(loaded.size(), constant(loaded[0].width, 0)));
  const LinearMap round_index{analysis::bits_of(rounds)};
  for (uint32_t round = 0; round < 1U << round_index.images.size(); ++round) {
    mark_shared(context, table, true);
    write_shared(context, values.arranged(values.layout.without_registers(rounds), round_index(round)), table);
    mark_shared(context, table, false);
    for (int r = 0; r < lines.register_count(); ++r) {
      if (((lines.registers(r) ^ round_index(round)) & rounds & ~asked) != 0) continue;
      const Operand position =
          b.mul(b.bit_and(indices.registers[r], source.shape[op.attributes.axis] - 1), along & -along);
      const Operand start = b.add(table.address, context.thread_offset(lines.mapped(layout.offsets).threads));
      const Operand address =
          b.add(start.plus(layout.offsets(lines.registers(r))), context.apply(layout.offsets, position));
      const Operand wanted = b.bit_and(b.bit_or(context.thread_offset(lines.threads), position), asked);
      b.read(load, {loaded[r]}, {b.address(address)},
             b.compare(ir::Predicate::Eq, wanted, i32(round_index(round) & asked)));
    }
  }
  Tile result{indices.layout, {}, source.bits()};
  for (const Operand& word : loaded) result.registers.push_back(b.unpack({word}, result.bits, 1)[0]);
  context.define(op.result(), std::move(result));
}

void lower_histogram(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const ir::Type& type = context.type(op.result());
  const Layout& layout = context.layout_of(op.result());
  const Tile values = context.get(op.operands[0], context.held_layout(op.operands[0]));
  const Operands masks = op.operands.size() > 1 ? context.get(op.operands[1], values.layout).registers
                                                : Operands(values.registers.size(), kTrue);
  const SharedTile bins = allocate_shared(context, SharedLayout::plain(type), static_cast<int>(4 * type.size()));
  mark_shared(context, bins, true);
  write_shared(context, {layout, Operands(layout.register_count(), i32(0))}, bins);
  mark_shared(context, bins, true);
  for (size_t r = 0; r < masks.size(); ++r) {
    const Operand counted = b.bit_and(masks[r], b.compare(ir::Predicate::LtU, values.registers[r], i32(type.size())));
    b.effect("red.shared.add.u32", {},
             {b.address(b.add(bins.address, b.in_register(b.mul(values.registers[r], 4)))), i32(1)},
             b.bit_and(counted, context.is_first_of(values.layout.replica_bits())));
  }
  context.define(op.result(), read_shared(context, bins, layout, 32));
}

}  // namespace tilec::gpu
