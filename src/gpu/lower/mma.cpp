// Dots whose operands are in registers: mma.sync, and plain multiply-adds.

#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::Scalar;
using Side = DotLayout::Side;
using thread::placeholders;

/// Past this many multiply-adds in a thread, K becomes a loop, which the assembler compiles far sooner.
constexpr int kMostUnrolledProducts = 1024;

/// Hands out an operand one step of K at a time. What is in shared memory is read only then, to keep registers free.
class OperandSteps {
 public:
  OperandSteps(Context& context, const ir::Op& dot, Side side, bool needs_shared)
      : context_(context),
        layout_(context.plan.dots.at(&dot)),
        side_(side),
        fragment_(layout_.fragment(side)),
        map_(layout_.operand_map(side)) {
    const ir::Value value = dot.operands[side];
    const ir::Type& type = context.type(value);
    const Layout whole = layout_.operand(side);
    bits_ = type.bits();
    shared_ = context.in_shared(value);
    // Reading a loop's invariant operand once is worth a modest number of registers.
    const bool invariant = context.plan.uses.parent(context.plan.viewed(value)) != context.plan.uses.parent(dot);
    const bool fits = whole.register_count() * type.bytes() <= 256 && !needs_shared;
    const bool is_near = context.plan.residence[value.id] == Residence::Recomputed ||
                         converts_within_warps(context.held_layout(value), whole);
    const bool makes_room = context.plan.options.is_thrifty && side == DotLayout::A;
    if (makes_room || (invariant && fits) || (!shared_ && is_near && !needs_shared)) {
      shared_.reset();
      whole_ = context.get(value, whole);
    } else if (!shared_) {
      shared_ = context.staged(value, PanelForm::of(type, staging_axis(context, dot, side)));
    }
  }

  /// The fragment that starts at `k`, which is a constant unless the operand is in shared memory.
  Tile at(Operand k) const {
    const Operand index = context_.b.mul(k, layout_.k_index(side_, 1));
    return shared_ ? read_shared(context_, *shared_, fragment_, bits_, index)
                   : whole_.arranged(fragment_, index.offset);
  }
  /// Lets the barrier that the first read needs come before a loop over K, and not inside it.
  void mark_read() const { mark_shared(context_, *shared_, false); }
  /// The operand index that goes with an accumulator index.
  uint32_t origin(uint32_t index) const { return map_(index); }

 private:
  Context& context_;
  const DotLayout& layout_;
  Side side_;
  Layout fragment_;
  LinearMap map_;
  int bits_ = 0;
  std::optional<SharedTile> shared_;
  Tile whole_;
};

/// The registers of one instruction's operand: the elements that `bits` span from `origin`.
Operands instruction_registers(Context& context, const Tile& fragment, uint32_t origin, const IndexBits& bits) {
  return context.b.pack(fragment.arranged({{bits}, fragment.layout.threads}, origin).registers, fragment.bits);
}

std::string mma_suffixes(Context& context, const ir::Op& dot) {
  const DotLayout& layout = context.plan.dots.at(&dot);
  const TensorCore& core = layout.instruction();
  const auto scalar = [&](size_t operand) { return context.type(dot.operands[operand]).scalar; };
  const bool is_fp4 = layout.is_scaled() && scalar(0) == Scalar::I8;
  const std::string shape = fmt::format("m{}n{}k{}.row.col", core.m, core.n, is_fp4 ? 2 * core.k : core.k);
  const std::string types = fmt::format("{0}.{1}.{2}.{0}", core.sum_type, is_fp4 ? "e2m1" : multiplier_type(scalar(0)),
                                        is_fp4 ? "e2m1" : multiplier_type(scalar(1)));
  if (!layout.is_scaled()) return fmt::format("{}.{}", shape, types);
  return fmt::format("{}.kind::{}.block_scale.scale_vec::{}X.{}.{}", shape, is_fp4 ? "mxf4nvf4" : "mxf8f6f4",
                     layout.scales_per_step(), types, scalar(DotLayout::kScales) == Scalar::I8 ? "ue8m0" : "ue4m3");
}

/// The scales that the instruction at `k` takes of the lines from `line`.
Operand scale_word(Context& context, const DotLayout& layout, const Tile& scales, uint32_t line, int k) {
  const int count = layout.scales_per_step();
  const int of_line = layout.k() / layout.k_step() * count;
  const int first = k / layout.k_step() * count;
  Operands bytes(4, thread::constant(Width::B16, 0));
  for (int i = 0; i < std::min(of_line, 4); ++i) bytes[i] = scales.at(line * of_line + first / 4 * 4 + i);
  return context.b.in_register(context.b.shift_right(context.b.pack(bytes, 8)[0], 8 * (first % 4)));
}

Operands widened(Context& context, const Operands& elements, Scalar from, Scalar to) {
  if (from == to) return elements;
  if (from != Scalar::I8) return convert_floats(context, elements, from, to);
  Operands words;
  for (const Operand& element : elements) words.push_back(context.b.extend(element, 8, true));
  return words;
}

}  // namespace

std::string multiplier_type(Scalar scalar) {
  if (scalar == Scalar::F32) return "tf32";
  if (scalar == Scalar::I8) return "s8";
  return ir::is_fp8(scalar) ? ptx_type(scalar).substr(2) : ptx_type(scalar);
}

int staging_axis(Context& context, const ir::Op& dot, Side side) {
  const ir::Type& type = context.type(dot.operands[side]);
  const int k_axis = type.rank() - (side == DotLayout::A ? 1 : 2);
  const int other_axis = type.rank() - (side == DotLayout::A ? 2 : 1);
  if (context.plan.dots.at(&dot).unit() == DotLayout::Unit::Fma) return type.rank() - 1;
  // Only 16-bit operands can be read transposed. For them, write along the axis on which a thread holds neighbours, or
  // else along the one that the lanes follow.
  const Layout held = context.held_layout(dot.operands[side]);
  const uint32_t across = analysis::axis_mask(type.shape, other_axis);
  const uint32_t along = analysis::axis_mask(type.shape, k_axis);
  const uint32_t first = held.registers.images.empty() ? 0 : held.registers.images[0];
  const bool has_neighbours = first == (across & -across) || first == (along & -along);
  const bool runs_across = ((has_neighbours ? first : held.threads.images[0]) & across) != 0;
  return type.bits() == 16 && runs_across && type.shape[other_axis] >= 16 ? other_axis : k_axis;
}

Tiles scales_of(Context& context, const ir::Op& dot) {
  Tiles scales;
  for (const Side side : {DotLayout::A, DotLayout::B}) {
    const ir::Value value = dot.operands[DotLayout::kScales + side];
    const Layout layout = context.plan.dots.at(&dot).scales(side);
    if (context.plan.residence[value.id] == Residence::Recomputed || context.in_shared(value)) {
      scales.push_back(context.get(value, layout));
    } else {
      // Laid out by rows, they are read as the very words that the instructions take.
      scales.push_back(read_shared(context, context.staged(value, PanelForm::of(context.type(value), 1)), layout, 8));
    }
  }
  return scales;
}

void lower_mma(Context& context, const ir::Op& dot) {
  const DotLayout& layout = context.plan.dots.at(&dot);
  const OperandSteps a(context, dot, DotLayout::A, false);
  const OperandSteps b(context, dot, DotLayout::B, false);
  Tile sum = context.get(dot.operands[2], layout.accumulator());
  const Scalar element = context.type(dot.operands[0]).scalar;
  const TensorCore& instruction = layout.instruction();

  const IndexBits c_bits = layout.index_bits(instruction.sum.registers);
  const IndexBits a_bits = layout.index_bits(instruction.a.registers, DotLayout::A);
  const IndexBits b_bits = layout.index_bits(instruction.b.registers, DotLayout::B);
  const auto words = [&](const IndexBits& bits) {
    return (size_t{1} << bits.size()) / std::max(4 / ir::byte_width(element), 1);
  };
  const size_t c_count = size_t{1} << c_bits.size();
  const size_t a_count = words(a_bits);
  const size_t b_count = words(b_bits);
  const size_t count = 2 * c_count + a_count + b_count;
  const std::string opcode =
      fmt::format("mma.sync.aligned.{} {}, {}, {}, {}{}", mma_suffixes(context, dot), placeholders(0, c_count),
                  placeholders(c_count, a_count, true), placeholders(c_count + a_count, b_count, true),
                  placeholders(c_count + a_count + b_count, c_count),
                  layout.is_scaled() ? fmt::format(", ${}, {{0, 0}}, ${}, {{0, 0}}", count, count + 1) : "");
  const Tiles scales = layout.is_scaled() ? scales_of(context, dot) : Tiles{};

  const LinearMap within{c_bits};
  for (int k = 0; k < layout.k(); k += layout.k_step()) {
    const Tile left = a.at(i32(k));
    const Tile right = b.at(i32(k));
    for (int r = 0; r < sum.layout.register_count(); ++r) {
      const uint32_t index = sum.layout.registers(r);
      if ((index & mask_of(c_bits)) != 0) continue;
      Operands operands = instruction_registers(context, left, a.origin(index), a_bits);
      for (const Operand& word : instruction_registers(context, right, b.origin(index), b_bits))
        operands.push_back(word);
      for (size_t i = 0; i < c_count; ++i) operands.push_back(sum.at(index | within(i)));
      const Operands results = context.b.variables(operands.back().width, c_count);
      if (layout.is_scaled()) {
        operands.push_back(scale_word(context, layout, scales[DotLayout::A], a.origin(index) / layout.k(), k));
        operands.push_back(scale_word(context, layout, scales[DotLayout::B], b.origin(index), k));
      }
      context.b.read(opcode, results, operands);
      for (size_t i = 0; i < c_count; ++i) sum.registers[sum.layout.register_of(index | within(i))] = results[i];
    }
  }
  context.define(dot.result(), std::move(sum));
}

void lower_fma_dot(Context& context, const ir::Op& dot) {
  thread::Builder& builder = context.b;
  const DotLayout& layout = context.plan.dots.at(&dot);
  const int outputs = layout.accumulator().register_count();
  const bool is_unrolled = context.plan.options.is_thrifty || outputs * layout.k() <= kMostUnrolledProducts;
  const int chunk =
      is_unrolled ? layout.k() : std::clamp(kMostUnrolledProducts / 2 / outputs, layout.k_step(), layout.k());
  const OperandSteps a(context, dot, DotLayout::A, chunk < layout.k());
  const OperandSteps b(context, dot, DotLayout::B, chunk < layout.k());
  Tile sum = context.get(dot.operands[2], layout.accumulator());
  const Scalar sum_type = context.type(dot.result()).scalar;
  const std::string opcode = sum_type == Scalar::I32 ? "mad.lo.s32" : "fma.rn." + ptx_type(sum_type);

  const auto fragment = [&](const OperandSteps& steps, Side side, Operand k) {
    Tile tile = steps.at(k);
    const Scalar scalar = context.type(dot.operands[side]).scalar;
    tile.registers = widened(context, tile.registers, scalar, sum_type);
    if (scalar == Scalar::F32 && dot.attributes.precision != ir::Precision::Ieee) {
      for (Operand& element : tile.registers) element = builder.bit_and(element, ~0x1FFF);
    }
    return tile;
  };
  const auto add_chunk = [&](Operand start, Operands partial) {
    for (int step = 0; step < chunk; step += layout.k_step()) {
      const Tile left = fragment(a, DotLayout::A, start.plus(step));
      const Tile right = fragment(b, DotLayout::B, start.plus(step));
      for (int k = 0; k < layout.k_step(); ++k) {
        for (int r = 0; r < outputs; ++r) {
          const uint32_t index = sum.layout.registers(r);
          const Operand x = left.at(a.origin(index) | layout.k_index(DotLayout::A, k));
          const Operand y = right.at(b.origin(index) | layout.k_index(DotLayout::B, k));
          partial[r] = builder.pure(opcode, partial[r].width, {x, y, partial[r]});
        }
      }
    }
    return partial;
  };
  if (chunk == layout.k()) {
    sum.registers = add_chunk(i32(0), sum.registers);
  } else {
    sum.registers = builder.copies(sum.registers);
    a.mark_read();
    b.mark_read();
    builder.count(i32(0), i32(layout.k()), chunk, sum.registers, [&](Operand start) {
      builder.assign_all(sum.registers, add_chunk(builder.bit_and(start, layout.k() - chunk), sum.registers));
    });
  }
  context.define(dot.result(), std::move(sum));
}

}  // namespace tilec::gpu
