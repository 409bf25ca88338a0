// The matrix instructions of one warp: ldmatrix, stmatrix, movmatrix and mma.

#include <fmt/core.h>

#include <algorithm>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "sim/instructions/fragments.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

constexpr int kSide = 8;

/// The `mode` of an mma: the type of its scales.
enum Scales : uint8_t { kUnscaled, kExponents, kSmallFloats };

/// An 8 by 8 matrix of 16-bit elements. In a register, each lane holds two of them in row-major order.
struct Square {
  std::array<uint16_t, kSide * kSide> elements{};
  uint64_t undefined = 0;  ///< A bit for each element.
  Origin origin;

  static Square from_register(Warp& warp, const Operand& source) {
    Square square;
    const Undefined part = warp.undefined(source, kAllLanes);
    square.origin = part.origin;
    const uint64_t halves = ((part.bytes & 3) != 0 ? 1 : 0) | ((part.bytes & 12) != 0 ? 2 : 0);
    for (const int lane : EachLane(part.lanes)) square.undefined |= halves << (2 * lane);
    for (int index = 0; index < kSide * kSide; ++index) {
      square.elements[index] = static_cast<uint16_t>(warp.row(source)[index / 2] >> (16 * (index % 2)));
    }
    return square;
  }

  void to_register(Warp& warp, const Operand& result) const {
    Undefined part{.origin = origin};
    for (int lane = 0; lane < kLanes; ++lane) {
      warp.row(result)[lane] = elements[2 * lane] | uint32_t{elements[2 * lane + 1]} << 16;
      if (((undefined >> (2 * lane)) & 3) != 0) part.lanes |= lane_bit(lane);
    }
    warp.define(result, kAllLanes, part);
  }

  Square transposed() const {
    Square result{.origin = origin};
    for (int index = 0; index < kSide * kSide; ++index) {
      const int mirror = index % kSide * kSide + index / kSide;
      result.elements[index] = elements[mirror];
      result.undefined |= ((undefined >> mirror) & 1) << index;
    }
    return result;
  }
};

/// The shared address of each row; lane 8 * i + j gives row j of matrix i.
Lanes<uint32_t> row_addresses(Warp& warp, const Instruction& instruction, const Operand& address, Mask mask) {
  require_whole_warp(warp, mask);
  const auto givers = static_cast<Mask>(low_bits(kSide * instruction.count));
  warp.require_defined(warp.undefined(address, givers), "is an address");
  Lanes<uint32_t> addresses{};
  for (const int lane : EachLane(givers)) addresses[lane] = locate_shared(warp, instruction.space, address, lane);
  return addresses;
}

/// `mode` is 1 for `.trans`, here and in stmatrix.
void run_load_matrix(Warp& warp, const Instruction& instruction, Mask mask) {
  const Lanes<uint32_t> addresses = row_addresses(warp, instruction, instruction.operands.back(), mask);
  const Accessor accessor = Accessor::of_lanes(warp, AccessKind::WarpRead, mask);
  for (int matrix = 0; matrix < instruction.count; ++matrix) {
    Square square;
    for (int row = 0; row < kSide; ++row) {
      const UndefinedBytes undefined = warp.block().shared().read(accessor, addresses[matrix * kSide + row], 2 * kSide,
                                                                  &square.elements[row * kSide]);
      for (const int byte : EachLane(undefined.bytes)) square.undefined |= uint64_t{1} << (row * kSide + byte / 2);
      if (undefined.bytes != 0) square.origin = undefined.origin;
    }
    (instruction.mode != 0 ? square.transposed() : square).to_register(warp, instruction.operands[matrix]);
  }
}

void run_store_matrix(Warp& warp, const Instruction& instruction, Mask mask) {
  const Lanes<uint32_t> addresses = row_addresses(warp, instruction, instruction.operands[0], mask);
  const Accessor accessor = Accessor::of_lanes(warp, AccessKind::WarpWrite, mask);
  for (int matrix = 0; matrix < instruction.count; ++matrix) {
    Square square = Square::from_register(warp, instruction.operands[1 + matrix]);
    if (instruction.mode != 0) square = square.transposed();
    for (int row = 0; row < kSide; ++row) {
      UndefinedBytes undefined{.origin = square.origin};
      for (const int column : EachLane((square.undefined >> (row * kSide)) & 0xFF))
        undefined.bytes |= 3 << (2 * column);
      warp.block().shared().write(accessor, addresses[matrix * kSide + row], 2 * kSide, &square.elements[row * kSide],
                                  undefined);
    }
  }
}

void run_move_matrix(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(warp, mask);
  Square::from_register(warp, instruction.operands[1]).transposed().to_register(warp, instruction.operands[0]);
}

void decode_square_suffixes(Decoder& decoder) {
  decode_aligned(decoder);
  decoder.expect_one_of({"m8n8"});
  decoder.expect_type({Type::B16});
}

void decode_matrix_access(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decode_square_suffixes(decoder);
  instruction.count = 1 << decoder.expect_one_of({"x1", "x2", "x4"});
  instruction.mode = decoder.take("trans") ? 1 : 0;
  const bool is_store = decoder.opcode() == "stmatrix";
  if (is_store) decoder.require_capability(90);
  if (!is_store) decoder.vector(instruction.count, Type::B32, Use::WriteByHandler);
  instruction.space = decoder.address(decoder.take_space(), Use::ReadByHandler);
  if (is_store) decoder.vector(instruction.count, Type::B32, Use::ReadByHandler);
  decoder.emit(is_store ? run_store_matrix : run_load_matrix);
}

void decode_move_matrix(Decoder& decoder) {
  decode_square_suffixes(decoder);
  decoder.expect("trans");
  decoder.result(Type::B32, Use::WriteByHandler);
  decoder.source(Type::B32, Use::ReadByHandler);
  decoder.emit(run_move_matrix);
}

/// With the selectors {0, 0}, the first thread of each group gives the scales of its row and of its column, and the
/// second those of the row 8 further down.
void apply_scales(Warp& warp, const Instruction& instruction, Multiplicand& matrix, int lines, const Operand& scales) {
  const Undefined undefined = warp.undefined(scales, kAllLanes);
  for (int line = 0; line < lines; ++line) {
    const int lane = line % kSide * 4 + line / kSide;
    matrix.scale(line, warp.get(scales, lane), instruction.count, instruction.mode == kExponents);
    if (has_lane(undefined.lanes, lane) && (undefined.bytes & low_bits(instruction.count)) != 0)
      matrix.mark_undefined(line, undefined.origin);
  }
}

/// The immediates are M and K, and the operands are the registers of D, A, B and C, and then any scales of A and B.
void run_multiply(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(warp, mask);
  const int m = instruction.immediates[0];
  const int k = instruction.immediates[1];
  const size_t accumulators = fragment_registers(m * kSide, instruction.type);
  const size_t a_registers = fragment_registers(m * k, instruction.source_type);
  const std::span<const Operand> operands =
      std::span(instruction.operands).first(instruction.operands.size() - (instruction.mode == kUnscaled ? 0 : 2));
  Multiplicand a(m, k, instruction.source_type);
  Multiplicand b(kSide, k, instruction.second_source_type);
  a.read_a(warp, operands.subspan(accumulators, a_registers), 0);
  b.read_b(warp, operands.subspan(accumulators + a_registers, fragment_registers(kSide * k, instruction.source_type)));
  if (instruction.mode != kUnscaled) {
    note_form(fmt::format("mma.sync {} by {}, {} scales of format {}", name_of(instruction.source_type),
                          name_of(instruction.second_source_type), instruction.count, instruction.mode));
    apply_scales(warp, instruction, a, m, instruction.operands[operands.size()]);
    apply_scales(warp, instruction, b, kSide, instruction.operands.back());
  }
  multiply_accumulate(warp, instruction, a, 0, b, operands.last(accumulators), operands.first(accumulators));
  warp.block().charge(m * k / 4);
}

bool is_mma_form(const Shape& shape, Type d, Type a, Type b) {
  const int k_bytes = shape.k * bits_of(a) / 8;
  if (shape.n != kSide) return false;
  if (a == Type::E2M1) return b == a && d == Type::F32 && shape.m == 16 && k_bytes == 32;
  if (a == Type::F64) {
    return b == a && d == a &&
           (shape.m == 8 ? shape.k == 4 : shape.m == 16 && (shape.k == 4 || shape.k == 8 || shape.k == 16));
  }
  if (shape.m == 8) return is_integer(a) && k_bytes == 16 && are_mma_types(d, a, b);
  return shape.m == 16 && (k_bytes == 16 || k_bytes == 32) && are_mma_types(d, a, b);
}

void decode_multiply(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decode_aligned(decoder);
  const Shape shape = decode_shape(decoder);
  decoder.expect("row");
  decoder.expect("col");
  instruction.saturate = decoder.take("satfinite");
  const Type d = instruction.type = decoder.expect_type();
  const Type a = instruction.source_type = decoder.expect_type();
  const Type b = instruction.second_source_type = decoder.expect_type();
  if (decoder.expect_type() != d || !is_mma_form(shape, d, a, b)) decoder.fail_unknown();
  if (decoder.take(a == Type::E2M1 ? "kind::mxf4nvf4" : "kind::mxf8f6f4")) {
    decoder.require_capability(120);
    instruction.count = decode_scale_count(decoder, shape.k);
    instruction.mode = kExponents + decoder.expect_one_of({"ue8m0", "ue4m3"});
  } else if (a == Type::E2M1) {
    decoder.fail_unknown();
  }
  if (a == Type::F64) decoder.take("rn");
  decoder.require_capability(a == Type::F64 && shape.m == 16 ? 90 : a == Type::E4M3 || a == Type::E5M2 ? 89 : 80);
  instruction.immediates = {shape.m, shape.k};
  decoder.vector(fragment_registers(shape.m * shape.n, d), register_type(d), Use::WriteByHandler);
  decoder.vector(fragment_registers(shape.m * shape.k, a), register_type(a), Use::ReadByHandler);
  decoder.vector(fragment_registers(shape.n * shape.k, b), register_type(b), Use::ReadByHandler);
  decoder.vector(fragment_registers(shape.m * shape.n, d), register_type(d), Use::ReadByHandler);
  for (int side = 0; instruction.mode != kUnscaled && side < 2; ++side) {
    decoder.source(Type::B32, Use::ReadByHandler);
    const std::vector<Argument>& selectors = decoder.next_argument().items;
    const auto is_zero = [](const Argument& one) { return one.kind == Argument::Kind::Number && one.value.bits == 0; };
    if (selectors.size() != 2 || !std::ranges::all_of(selectors, is_zero))
      decoder.fail("the simulator knows only the scale selectors {0, 0}");
  }
  decoder.emit(run_multiply);
}

constexpr Opcode kOpcodes[] = {{"ldmatrix", decode_matrix_access},
                               {"stmatrix", decode_matrix_access},
                               {"movmatrix", decode_move_matrix},
                               {"mma", decode_multiply}};

}  // namespace

std::span<const Opcode> mma_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
