// Logic, shifts and bit fields.

#include <algorithm>

#include "sim/instructions/families.h"
#include "sim/instructions/lanewise.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

/// A defined false decides `and` whatever the other side is, and a defined true decides `or`.
void run_predicate_logic(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const bool is_or = instruction.mode != 0;
  const Mask a = warp.lanes_where(operands[1]);
  const Mask b = warp.lanes_where(operands[2]);
  const Undefined undefined_b = warp.undefined(operands[2], mask);
  Undefined undefined = warp.undefined(operands[1], mask);
  const Mask decided = ((is_or ? a : ~a) & ~undefined.lanes) | ((is_or ? b : ~b) & ~undefined_b.lanes);
  undefined.merge(undefined_b);
  undefined.lanes &= ~decided;
  warp.set_predicate(operands[0], is_or ? a | b : a & b, mask);
  warp.define(operands[0], mask, undefined);
}

void decode_logic(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  const Type type = decode_uniform_operands(decoder, opcode == "not" || opcode == "cnot" ? 1 : 2);
  if (type == Type::Pred) {
    if (opcode == "not") return decoder.emit(lanewise([](bool a) { return !a; }));
    if (opcode == "xor") return decoder.emit(lanewise([](bool a, bool b) { return a != b; }));
    if (opcode == "cnot") decoder.fail_unknown();
    for (Operand& operand : decoder.instruction.operands) {
      operand.use = operand.is_result() ? Use::WriteByHandler : Use::ReadByHandler;
    }
    decoder.instruction.mode = opcode == "or" ? 1 : 0;
    return decoder.emit(run_predicate_logic);
  }
  decoder.emit(for_unsigned(decoder, type, [&]<class T>(T) {
    if (opcode == "and") return lanewise([](T a, T b) -> T { return a & b; });
    if (opcode == "or") return lanewise([](T a, T b) -> T { return a | b; });
    if (opcode == "xor") return lanewise([](T a, T b) -> T { return a ^ b; });
    if (opcode == "not") return lanewise([](T a) -> T { return ~a; });
    return lanewise([](T a) -> T { return a == 0 ? 1 : 0; });
  }));
}

void decode_truth_table(Decoder& decoder) {
  if (decode_uniform_operands(decoder, 3) != Type::B32) decoder.fail_unknown();
  decoder.instruction.mode = static_cast<uint8_t>(decoder.immediate(-128, 255));
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t a, uint32_t b, uint32_t c) {
    const auto entry = [&](int index) { return 0U - ((instruction.mode >> index) & 1U); };
    const auto pick = [](uint32_t bit, uint32_t if_set, uint32_t if_clear) {
      return (bit & if_set) | (~bit & if_clear);
    };
    return pick(a, pick(b, pick(c, entry(7), entry(6)), pick(c, entry(5), entry(4))),
                pick(b, pick(c, entry(3), entry(2)), pick(c, entry(1), entry(0))));
  }));
}

void decode_shift(Decoder& decoder) {
  const Type type = decode_uniform_operands(decoder, 1);
  decoder.source(Type::U32);
  if (decoder.opcode() == "shl") {
    return decoder.emit(for_unsigned(decoder, type, []<class T>(T) {
      return lanewise([](T a, uint32_t count) -> T { return count < kBits<T> ? 1U * a << count : 0; });
    }));
  }
  decoder.emit(for_integer(decoder, type, []<class T>(T) {
    return lanewise([](T a, uint32_t count) -> T {
      return count < kBits<T> || std::is_signed_v<T> ? a >> std::min(count, kBits<T> - 1) : 0;
    });
  }));
}

void decode_funnel_shift(Decoder& decoder) {
  decoder.instruction.mode = decoder.expect_one_of({"l", "r"});
  decoder.instruction.saturate = decoder.expect_one_of({"wrap", "clamp"}) == 1;
  if (decode_uniform_operands(decoder, 3) != Type::B32) decoder.fail_unknown();
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t low, uint32_t high, uint32_t count) {
    count = instruction.saturate ? std::min(count, 32U) : count % 32;
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (instruction.mode == 0 ? 32 - count : count));
  }));
}

/// The selector that one of prmt's named modes stands for.
uint32_t selector_of_mode(int mode, uint32_t control) {
  static constexpr uint16_t kSelectors[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                                {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                                {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  return mode == 0 ? control : kSelectors[mode - 1][control % 4];
}

uint32_t permute(uint64_t bytes, uint32_t selector) {
  uint32_t result = 0;
  for (int index = 0; index < 4; ++index, selector >>= 4) {
    const auto byte = static_cast<uint8_t>(bytes >> (8 * (selector & 7)));
    result |= ((selector & 8) == 0 ? byte : (byte >> 7) * 0xFFU) << (8 * index);
  }
  return result;
}

/// A byte of the result is undefined only if the byte that it selects is.
void run_permute(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const uint32_t* low = warp.row(operands[1]);
  const uint32_t* high = warp.row(operands[2]);
  const uint32_t* control = warp.row(operands[3]);
  Undefined undefined = warp.undefined(operands[3], mask);
  for (uint32_t half = 0; half < 2; ++half) {
    const Undefined source = warp.undefined(operands[1 + half], mask);
    for (const int lane : EachLane(source.lanes)) {
      for (int index = 0; index < 4; ++index) {
        const uint32_t byte = (selector_of_mode(instruction.mode, control[lane]) >> (4 * index)) & 7;
        if (byte / 4 != half || ((source.bytes >> (byte % 4)) & 1) == 0) continue;
        undefined.merge({lane_bit(lane), static_cast<uint8_t>(1 << index), source.origin});
      }
    }
  }
  write_lanes(warp, operands[0], mask, [&](int lane) {
    return permute(uint64_t{high[lane]} << 32 | low[lane], selector_of_mode(instruction.mode, control[lane]));
  });
  warp.define(operands[0], mask, undefined);
}

void decode_permute(Decoder& decoder) {
  decoder.instruction.mode = decoder.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}).value_or(-1) + 1;
  decoder.result(decoder.expect_type({Type::B32}), Use::WriteByHandler);
  for (int index = 0; index < 3; ++index) decoder.source(Type::B32, Use::ReadByHandler);
  decoder.emit(run_permute);
}

void decode_extract_field(Decoder& decoder) {
  const Type type = decode_uniform_operands(decoder, 1);
  decoder.sources(Type::U32, 2);
  decoder.emit(for_integer(decoder, type, []<class T>(T) {
    return lanewise([](T a, uint32_t start, uint32_t length) -> T {
      start &= 0xFF;
      length &= 0xFF;
      if (length == 0) return 0;
      if (start >= kBits<T>) return std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0;
      const auto kept = static_cast<int>(std::min(length, kBits<T> - start));
      const uint64_t field = static_cast<uint64_t>(a >> start) & low_bits(kept);
      return static_cast<T>(std::is_signed_v<T> ? sign_extend(field, kept) : field);
    });
  }));
}

void decode_insert_field(Decoder& decoder) {
  const Type type = decode_uniform_operands(decoder, 2);
  decoder.sources(Type::U32, 2);
  decoder.emit(for_unsigned(decoder, type, []<class T>(T) {
    return lanewise([](T field, T base, uint32_t start, uint32_t length) -> T {
      if ((start &= 0xFF) >= kBits<T>) return base;
      const uint64_t place = low_bits(static_cast<int>(length & 0xFF)) << start;
      return (base & ~place) | ((uint64_t{field} << start) & place);
    });
  }));
}

void decode_count_bits(Decoder& decoder) {
  const bool counts_ones = decoder.opcode() == "popc";
  const Type type = decoder.expect_type({Type::B32, Type::B64});
  decoder.result(Type::U32);
  decoder.source(type);
  decoder.emit(for_unsigned(decoder, type, [&]<class T>(T) {
    return counts_ones ? lanewise([](T a) { return std::popcount(a); })
                       : lanewise([](T a) { return std::countl_zero(a); });
  }));
}

void decode_find_bit(Decoder& decoder) {
  decoder.instruction.mode = decoder.take("shiftamt") ? 1 : 0;
  const Type type = decoder.expect_type({Type::U32, Type::S32, Type::U64, Type::S64});
  decoder.result(Type::U32);
  decoder.source(type);
  decoder.emit(for_integer(decoder, type, []<class T>(T) {
    return lanewise([](const Instruction& instruction, T a) -> uint32_t {
      const bool is_negative = std::is_signed_v<T> && (a >> (kBits<T> - 1)) != 0;
      const uint32_t zeros = std::countl_zero(static_cast<std::make_unsigned_t<T>>(is_negative ? ~a : a));
      if (zeros == kBits<T>) return UINT32_MAX;
      return instruction.mode != 0 ? zeros : kBits<T> - 1 - zeros;
    });
  }));
}

void decode_reverse_bits(Decoder& decoder) {
  decoder.emit(for_unsigned(decoder, decode_uniform_operands(decoder, 1), []<class T>(T) {
    return lanewise([](T a) {
      T reversed = 0;
      for (uint32_t bit = 0; bit < kBits<T>; ++bit) reversed = static_cast<T>(reversed << 1 | ((a >> bit) & 1));
      return reversed;
    });
  }));
}

void decode_extend(Decoder& decoder) {
  decoder.instruction.saturate = decoder.expect_one_of({"wrap", "clamp"}) == 1;
  if (bits_of(decode_uniform_operands(decoder, 2)) != 32) decoder.fail_unknown();
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t a, uint32_t width) -> uint32_t {
    const auto kept = static_cast<int>(instruction.saturate ? std::min(width, 32U) : width % 32);
    return kept != 0 && is_signed(instruction.type) ? sign_extend(a, kept) : a & low_bits(kept);
  }));
}

void decode_bit_mask(Decoder& decoder) {
  decoder.instruction.saturate = decoder.expect_one_of({"wrap", "clamp"}) == 1;
  if (decode_uniform_operands(decoder, 2) != Type::B32) decoder.fail_unknown();
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t start, uint32_t length) {
    const auto limit = [&](uint32_t x) { return static_cast<int>(instruction.saturate ? std::min(x, 32U) : x % 32); };
    return static_cast<uint32_t>(low_bits(limit(length)) << limit(start));
  }));
}

constexpr Opcode kOpcodes[] = {
    {"and", decode_logic},         {"or", decode_logic},          {"xor", decode_logic},
    {"not", decode_logic},         {"cnot", decode_logic},        {"lop3", decode_truth_table},
    {"shl", decode_shift},         {"shr", decode_shift},         {"shf", decode_funnel_shift},
    {"prmt", decode_permute},      {"bfe", decode_extract_field}, {"bfi", decode_insert_field},
    {"popc", decode_count_bits},   {"clz", decode_count_bits},    {"bfind", decode_find_bit},
    {"brev", decode_reverse_bits}, {"szext", decode_extend},      {"bmsk", decode_bit_mask},
};

}  // namespace

std::span<const Opcode> bitwise_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
