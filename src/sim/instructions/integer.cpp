// Integer arithmetic.

#include <algorithm>
#include <limits>

#include "sim/instructions/families.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/reduce.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

/// The type of twice the width.
template <class T>
using Wide = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t, std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>,
    std::conditional_t<sizeof(T) == 2, uint32_t, std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>>;

template <class T>
T high_product(T a, T b) {
  return static_cast<T>((Wide<T>{a} * Wide<T>{b}) >> (8 * sizeof(T)));
}

int32_t saturate(int64_t value) { return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX)); }

// ---- The carry flag, which lives in a register of its own

enum class CarryOp : uint8_t { Add, Subtract, MultiplyAddLow, MultiplyAddHigh };

/// The operands are the result, the new carry, the old carry and the sources.
void run_with_carry(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const int bits = bits_of(instruction.type);
  const auto op = static_cast<CarryOp>(instruction.mode);
  for (const int lane : EachLane(mask)) {
    __uint128_t a = warp.get(operands[3], lane);
    __uint128_t b = warp.get(operands[4], lane);
    if (op >= CarryOp::MultiplyAddLow) {
      if (is_signed(instruction.type)) {
        a = static_cast<__int128_t>(sign_extend(static_cast<uint64_t>(a), bits));
        b = static_cast<__int128_t>(sign_extend(static_cast<uint64_t>(b), bits));
      }
      a = ((a * b) >> (op == CarryOp::MultiplyAddHigh ? bits : 0)) & low_bits(bits);
      b = warp.get(operands[5], lane);
    }
    const uint64_t carry = warp.get(operands[2], lane);
    const __uint128_t total = op == CarryOp::Subtract ? a - b - carry : a + b + carry;
    warp.set(operands[0], lane, static_cast<uint64_t>(total));
    warp.set(operands[1], lane, static_cast<uint64_t>(total >> bits) & 1);
  }
}

void decode_with_carry(Decoder& decoder, CarryOp op, bool writes_carry) {
  const bool reads_carry = decoder.opcode().ends_with('c');
  const Type type = decoder.instruction.type = decoder.expect_type({Type::U32, Type::S32, Type::U64, Type::S64});
  decoder.instruction.mode = static_cast<uint8_t>(op);
  decoder.result(type);
  decoder.add({.name = writes_carry ? kCarryRegister : "_"}, Type::U32, Use::Write);
  decoder.add(reads_carry ? Argument{.name = kCarryRegister} : Argument{.kind = Argument::Kind::Number}, Type::U32,
              Use::Read);
  decoder.sources(type, op >= CarryOp::MultiplyAddLow ? 3 : 2);
  decoder.emit(run_with_carry);
}

// ---- Decoders

/// Decodes the form of add, min or max that works on two 16-bit halves, if this is one.
bool decode_halves(Decoder& decoder) {
  const std::optional<int> is_signed = decoder.take_one_of({"u16x2", "s16x2"});
  if (!is_signed) return false;
  decoder.require_capability(90);
  const std::string_view opcode = decoder.opcode();
  decoder.instruction.type = *is_signed != 0 ? Type::S16 : Type::U16;
  decoder.instruction.mode = static_cast<uint8_t>(opcode == "add"   ? ReduceOp::Add
                                                  : opcode == "min" ? ReduceOp::Min
                                                                    : ReduceOp::Max);
  decoder.result(Type::B32);
  decoder.sources(Type::B32, 2);
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t a, uint32_t b) {
    const Reduction half{static_cast<ReduceOp>(instruction.mode), instruction.type};
    return static_cast<uint32_t>(half.combine(a >> 16, b >> 16) << 16 |
                                 (half.combine(a & 0xFFFF, b & 0xFFFF) & 0xFFFF));
  }));
  return true;
}

void decode_add_or_subtract(Decoder& decoder) {
  const bool is_add = decoder.opcode().starts_with("add");
  if (decoder.opcode() == "add" && decode_halves(decoder)) return;
  if (const bool writes_carry = decoder.take("cc"); writes_carry || decoder.opcode().ends_with('c')) {
    return decode_with_carry(decoder, is_add ? CarryOp::Add : CarryOp::Subtract, writes_carry);
  }
  const Type type = decode_uniform_operands(decoder, 2);
  if (type == Type::S32 && decoder.take("sat")) {
    return decoder.emit(is_add ? lanewise([](int32_t a, int32_t b) { return saturate(int64_t{a} + b); })
                               : lanewise([](int32_t a, int32_t b) { return saturate(int64_t{a} - b); }));
  }
  decoder.emit(for_unsigned(decoder, type, [&]<class T>(T) {
    return is_add ? lanewise([](T a, T b) -> T { return a + b; }) : lanewise([](T a, T b) -> T { return a - b; });
  }));
}

/// `mul` is `mad` with an addend of zero.
void decode_multiply(Decoder& decoder) {
  enum Part { Low, High, Whole };
  const int part = decoder.expect_one_of({"lo", "hi", "wide"});
  const bool has_addend = decoder.opcode() != "mul";
  if (const bool writes_carry = has_addend && decoder.take("cc"); writes_carry || decoder.opcode() == "madc") {
    return decode_with_carry(decoder, part == Low ? CarryOp::MultiplyAddLow : CarryOp::MultiplyAddHigh, writes_carry);
  }
  const Type type = decoder.expect_type();
  const Type result = part != Whole ? type : bits_of(type) == 16 ? Type::B32 : Type::B64;
  decoder.result(result);
  decoder.sources(type, 2);
  has_addend ? decoder.source(result) : decoder.add_constant(0, result);
  if (part == Low) {
    return decoder.emit(for_unsigned(
        decoder, type, []<class T>(T) { return lanewise([](T a, T b, T c) -> T { return 1U * a * b + c; }); }));
  }
  decoder.emit(for_integer(decoder, type, [&]<class T>(T) -> Handler {
    using U = std::make_unsigned_t<T>;
    if (part == High) return lanewise([](T a, T b, U c) -> U { return static_cast<U>(high_product(a, b)) + c; });
    if constexpr (sizeof(T) < 8) {
      return lanewise([](T a, T b, Wide<U> c) -> Wide<U> { return static_cast<Wide<U>>(Wide<T>{a} * Wide<T>{b}) + c; });
    } else {
      decoder.fail_unknown();
    }
  }));
}

void decode_multiply_24(Decoder& decoder) {
  decoder.instruction.mode = decoder.expect_one_of({"lo", "hi"}) * 16;
  const bool has_addend = decoder.opcode() == "mad24";
  const Type type = decode_uniform_operands(decoder, has_addend ? 3 : 2);
  if (type != Type::U32 && type != Type::S32) decoder.fail_unknown();
  if (!has_addend) decoder.add_constant(0, type);
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t a, uint32_t b, uint32_t c) {
    const auto widen = [&](uint32_t x) { return is_signed(instruction.type) ? sign_extend(x, 24) : x & 0xFFFFFF; };
    return static_cast<uint32_t>((widen(a) * widen(b)) >> instruction.mode) + c;
  }));
}

/// Division by zero gives all ones and no fault, as on the GPU.
template <class T>
T divide(T a, T b, bool wants_remainder) {
  using U = std::make_unsigned_t<T>;
  if (b == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && b == static_cast<T>(-1))
    return wants_remainder ? 0 : static_cast<T>(U{0} - static_cast<U>(a));
  return static_cast<T>(wants_remainder ? a % b : a / b);
}

void decode_divide(Decoder& decoder) {
  decoder.instruction.mode = decoder.opcode() == "rem" ? 1 : 0;
  decoder.emit(for_integer(decoder, decode_uniform_operands(decoder, 2), []<class T>(T) {
    return lanewise([](const Instruction& instruction, T a, T b) { return divide(a, b, instruction.mode != 0); });
  }));
}

void decode_negate(Decoder& decoder) {
  const bool is_abs = decoder.opcode() == "abs";
  const Type type = decode_uniform_operands(decoder, 1);
  if (!is_signed(type)) decoder.fail_unknown();
  decoder.emit(for_unsigned(decoder, type, [&]<class T>(T) {
    return is_abs ? lanewise([](T a) -> T { return static_cast<std::make_signed_t<T>>(a) < 0 ? -a : a; })
                  : lanewise([](T a) -> T { return -a; });
  }));
}

void decode_min_or_max(Decoder& decoder) {
  if (decode_halves(decoder)) return;
  const bool is_min = decoder.opcode() == "min";
  decoder.emit(for_integer(decoder, decode_uniform_operands(decoder, 2), [&]<class T>(T) {
    return is_min ? lanewise([](T a, T b) { return a < b ? a : b; }) : lanewise([](T a, T b) { return a < b ? b : a; });
  }));
}

void decode_absolute_difference(Decoder& decoder) {
  decoder.emit(for_integer(decoder, decode_uniform_operands(decoder, 3), []<class T>(T) {
    using U = std::make_unsigned_t<T>;
    return lanewise(
        [](T a, T b, U c) -> U { return c + static_cast<U>(std::max(a, b)) - static_cast<U>(std::min(a, b)); });
  }));
}

/// dp4a and dp2a. The first immediate is the width of a's elements, and the second the first byte of b that is used.
void decode_dot_product(Decoder& decoder) {
  const bool has_halves = decoder.opcode() == "dp2a";
  decoder.instruction.immediates = {has_halves ? 16 : 8, has_halves ? 2 * decoder.expect_one_of({"lo", "hi"}) : 0};
  decoder.instruction.source_type = decoder.expect_type({Type::U32, Type::S32});
  decoder.instruction.second_source_type = decoder.expect_type({Type::U32, Type::S32});
  decoder.result(Type::B32);
  decoder.sources(Type::B32, 3);
  decoder.emit(lanewise([](const Instruction& instruction, uint32_t a, uint32_t b, uint32_t total) {
    const auto element = [](uint32_t word, int index, int bits, Type type) -> uint32_t {
      return is_signed(type) ? sign_extend(word >> (index * bits), bits) : (word >> (index * bits)) & low_bits(bits);
    };
    const int bits = instruction.immediates[0];
    for (int index = 0; index < 32 / bits; ++index) {
      total += element(a, index, bits, instruction.source_type) *
               element(b, index + instruction.immediates[1], 8, instruction.second_source_type);
    }
    return total;
  }));
}

constexpr Opcode kOpcodes[] = {
    {"add", decode_add_or_subtract},  {"sub", decode_add_or_subtract},
    {"addc", decode_add_or_subtract}, {"subc", decode_add_or_subtract},
    {"mul", decode_multiply},         {"mad", decode_multiply},
    {"madc", decode_multiply},        {"mul24", decode_multiply_24},
    {"mad24", decode_multiply_24},    {"div", decode_divide},
    {"rem", decode_divide},           {"neg", decode_negate},
    {"abs", decode_negate},           {"min", decode_min_or_max},
    {"max", decode_min_or_max},       {"sad", decode_absolute_difference},
    {"dp4a", decode_dot_product},     {"dp2a", decode_dot_product},
};

}  // namespace

std::span<const Opcode> integer_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
