// cvt: conversions between numeric types.

#include <algorithm>

#include "sim/instructions/families.h"
#include "sim/instructions/float_formats.h"
#include "sim/instructions/lanewise.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

/// `mode` says whether the rounding is to a whole number.
constexpr uint8_t kToWhole = 1;

__int128_t integer_value(uint64_t bits, Type type) {
  if (is_signed(type)) return sign_extend(bits, bits_of(type));
  return bits & low_bits(bits_of(type));
}

__int128_t clamp_to(__int128_t value, Type type) {
  const uint64_t highest = low_bits(bits_of(type) - (is_signed(type) ? 1 : 0));
  return std::clamp<__int128_t>(value, is_signed(type) ? -__int128_t{highest} - 1 : 0, highest);
}

/// Exact, or else odd, so that rounding it to a narrower format is the same as rounding the integer.
double integer_to_odd(__int128_t value) {
  auto magnitude = static_cast<uint64_t>(value < 0 ? -value : value);
  const int excess = std::max(static_cast<int>(std::bit_width(magnitude)) - 53, 0);
  if ((magnitude & low_bits(excess)) != 0) magnitude = (magnitude >> excess | 1) << excess;
  return value < 0 ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

double integer_to_double(__int128_t value, Round round) {
  const auto nearest = static_cast<double>(value);
  const bool goes_down = round == Round::Down || (round == Round::TowardZero && value > 0);
  const auto back = static_cast<__int128_t>(nearest);
  if (round == Round::NearestEven || (goes_down ? back <= value : back >= value)) return nearest;
  return std::nextafter(nearest, goes_down ? -HUGE_VAL : HUGE_VAL);
}

double round_to_whole(double value, Round round) {
  switch (round) {
    case Round::TowardZero: return std::trunc(value);
    case Round::Down: return std::floor(value);
    case Round::Up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

uint64_t float_to_integer(double whole, Type from, Type to) {
  if (std::isnan(whole)) return from == Type::F64 || bits_of(to) == 64 ? uint64_t{1} << (bits_of(to) - 1) : 0;
  return static_cast<uint64_t>(clamp_to(static_cast<__int128_t>(std::clamp(whole, -0x1p65, 0x1p65)), to));
}

/// Converts one element. An integer result is extended to 64 bits by its own sign.
uint64_t convert(const Instruction& instruction, uint64_t bits, Type from, Type to) {
  double value = 0;
  if (is_integer(from)) {
    const __int128_t whole = integer_value(bits, from);
    if (is_integer(to))
      return static_cast<uint64_t>(instruction.saturate ? clamp_to(whole, to) : integer_value(whole, to));
    value = to == Type::F64 ? integer_to_double(whole, instruction.round) : integer_to_odd(whole);
  } else {
    value = float_value(bits, from);
    if (instruction.flush_subnormals && from == Type::F32) value = flush_below(value, 0x1p-126);
    if (instruction.mode == kToWhole) value = round_to_whole(value, instruction.round);
    if (is_integer(to)) return static_cast<uint64_t>(integer_value(float_to_integer(value, from, to), to));
  }
  if (instruction.saturate) value = clamp_to_unit(value);
  if (instruction.relu && value <= 0) value = 0;
  const uint64_t result = float_bits(value, to, instruction.round, instruction.immediates[0] != 0);
  const bool flushes = instruction.flush_subnormals && to == Type::F32 && (result & 0x7F800000) == 0;
  return flushes ? result & 0x80000000 : result;
}

void run_convert(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const Type from = element_of(instruction.source_type);
  const Type to = element_of(instruction.type);
  for (const int lane : EachLane(mask)) {
    const uint64_t last = warp.get(operands.back(), lane);
    uint64_t result = convert(instruction, last, from, to);
    if (is_pair(instruction.type)) {
      const uint64_t upper = is_pair(instruction.source_type) ? last >> bits_of(from) : warp.get(operands[1], lane);
      result |= convert(instruction, upper, from, to) << bits_of(to);
    }
    warp.set(operands[0], lane, result);
  }
}

/// Extension and truncation. Bytes that are dropped need not be defined.
void run_resize(Warp& warp, const Instruction& instruction, Mask mask) {
  const Operand& result = instruction.operands[0];
  const Operand& source = instruction.operands[1];
  const bool narrows = bits_of(instruction.type) <= bits_of(instruction.source_type);
  const Type decisive = narrows ? instruction.type : instruction.source_type;
  const int bits = bits_of(decisive);
  Undefined undefined = warp.undefined(source, mask);
  if ((undefined.bytes & low_bits(bits / 8)) == 0) undefined.lanes = 0;
  undefined.bytes = 0xFF;

  // A narrow result in a wider register is extended by its own sign.
  const uint64_t kept = is_signed(instruction.type) ? low_bits(result.bits) : low_bits(bits_of(instruction.type));
  const uint32_t* words = warp.row(source);
  const uint32_t field = static_cast<uint32_t>(low_bits(bits));
  const uint32_t sign = is_signed(decisive) ? 1U << (bits - 1) : 0;
  if (result.bits == 64) {
    write_lanes(warp, result, mask, [=](int lane) { return (uint64_t{(words[lane] & field) ^ sign} - sign) & kept; });
  } else {
    write_lanes(warp, result, mask,
                [=](int lane) { return (((words[lane] & field) ^ sign) - sign) & static_cast<uint32_t>(kept); });
  }
  warp.define(result, mask, undefined);
}

/// A quicker handler for the commonest conversions with a float on one side, or null.
Handler fast_handler(const Instruction& instruction) {
  if (instruction.flush_subnormals || instruction.saturate || instruction.relu || instruction.immediates[0] != 0 ||
      instruction.round != Round::NearestEven || instruction.mode == kToWhole || instruction.operands[0].bits == 64) {
    return nullptr;
  }
  if (instruction.type == Type::F32) {
    switch (instruction.source_type) {
      case Type::F16: return lanewise([](uint16_t a) { return canonical(f16_to_float(a)); });
      case Type::BF16: return lanewise([](uint16_t a) { return bf16_to_float(a); });
      case Type::S32: return lanewise([](int32_t a) { return static_cast<float>(a); });
      default: return nullptr;
    }
  }
  if (instruction.source_type != Type::F32) return nullptr;
  switch (instruction.type) {
    case Type::F16: return lanewise([](float a) { return float_to_f16(a); });
    case Type::BF16: return lanewise([](float a) { return float_to_bf16(a); });
    case Type::F16x2:
      return lanewise([](float a, float b) { return uint32_t{float_to_f16(a)} << 16 | float_to_f16(b); });
    case Type::BF16x2:
      return lanewise([](float a, float b) { return uint32_t{float_to_bf16(a)} << 16 | float_to_bf16(b); });
    default: return nullptr;
  }
}

/// cvt.pack.sat: clamps two s32 values and packs them, below the low bytes of a third if there is room.
void decode_pack(Decoder& decoder) {
  decoder.expect("sat");
  const Type type = decoder.instruction.type = decoder.expect_type({Type::U8, Type::S8, Type::U16, Type::S16});
  decoder.result(Type::B32);
  decoder.sources(decoder.expect_type({Type::S32}), 2);
  bits_of(type) == 8 ? decoder.source(decoder.expect_type({Type::B32})) : decoder.add_constant(0, Type::B32);
  decoder.emit(lanewise([](const Instruction& instruction, int32_t upper, int32_t lower, uint32_t rest) {
    const int bits = bits_of(instruction.type);
    const auto field = [&](int32_t value) {
      return static_cast<uint64_t>(clamp_to(value, instruction.type)) & low_bits(bits);
    };
    return static_cast<uint32_t>((uint64_t{rest} << bits | field(upper)) << bits | field(lower));
  }));
}

void decode_rounding(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const Type from = element_of(instruction.source_type);
  const Type to = element_of(instruction.type);
  const std::optional<int> whole = is_float(from) ? decoder.take_one_of({"rni", "rzi", "rmi", "rpi"}) : std::nullopt;
  const std::optional<int> nearest = is_float(to) ? decoder.take_one_of({"rn", "rz", "rm", "rp", "rna"}) : std::nullopt;
  if (is_float(from) && is_integer(to) && !whole) decoder.fail("it needs .rni, .rzi, .rmi or .rpi");
  if (is_float(to) && (is_integer(from) || bits_of(to) < bits_of(from)) && !nearest)
    decoder.fail("it needs a rounding");
  instruction.mode = whole ? kToWhole : 0;
  instruction.round = static_cast<Round>(whole.value_or(nearest.value_or(0)));
}

void decode_convert(Decoder& decoder) {
  if (decoder.take("pack")) return decode_pack(decoder);
  Instruction& instruction = decoder.instruction;
  const Type to = instruction.type = decoder.expect_type();
  const Type from = instruction.source_type = decoder.expect_type();
  const auto is_number = [](Type type) {
    return type >= Type::U8 && (bits_of(type) > 8 || !is_float(type) || is_pair(type));
  };
  if (!is_number(to) || !is_number(from) || (is_pair(from) && !is_pair(to))) decoder.fail_unknown();
  for (const Type element : {element_of(to), element_of(from)}) {
    if (is_float(element) && bits_of(element) <= 8) decoder.require_capability(element == Type::E2M1 ? 100 : 89);
  }
  decode_rounding(decoder);
  instruction.flush_subnormals = decoder.take("ftz");
  instruction.saturate = decoder.take("sat");
  instruction.relu = decoder.take("relu");
  instruction.immediates[0] = decoder.take("satfinite") ? 1 : 0;

  const bool resizes = is_integer(to) && is_integer(from) && !instruction.saturate && bits_of(to) + bits_of(from) < 128;
  decoder.add(decoder.next_argument(), to, resizes ? Use::WriteByHandler : Use::Write, Width::AtLeast);
  for (int count = is_pair(to) && !is_pair(from) ? 2 : 1; count > 0; --count) {
    decoder.add(decoder.next_argument(), from, resizes ? Use::ReadByHandler : Use::Read, Width::AtLeast);
  }
  if (resizes) return decoder.emit(run_resize);
  const Handler fast = fast_handler(instruction);
  decoder.emit(fast != nullptr ? fast : run_convert);
}

constexpr Opcode kOpcodes[] = {{"cvt", decode_convert}};

}  // namespace

std::span<const Opcode> convert_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
