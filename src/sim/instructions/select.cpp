// Moves, comparisons and selections.

#include <chrono>

#include "sim/instructions/families.h"
#include "sim/instructions/float_formats.h"
#include "sim/instructions/lanewise.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

// ---- Moves

void run_move(Warp& warp, const Instruction& instruction, Mask mask) {
  const Operand& result = instruction.operands[0];
  const Operand& source = instruction.operands[1];
  const Undefined undefined = warp.undefined(source, mask);
  if (result.bits == 1) {
    warp.set_predicate(result, warp.lanes_where(source), mask);
  } else if (source.bits != result.bits || source.offset != 0) {
    for (const int lane : EachLane(mask)) warp.set(result, lane, warp.get(source, lane) + source.offset);
  } else if (result.bits == 64) {
    write_lanes(warp, result, mask, [words = LaneReader<uint64_t>(warp, source)](int lane) { return words[lane]; });
  } else {
    write_lanes(warp, result, mask, [words = warp.row(source)](int lane) { return words[lane]; });
  }
  warp.define(result, mask, undefined);
}

void run_pack(Warp& warp, const Instruction& instruction, Mask mask) {
  const Operand& result = instruction.operands[0];
  const int bits = result.bits / instruction.count;
  Lanes<uint64_t> packed{};
  Undefined undefined;
  for (int index = 0; index < instruction.count; ++index) {
    const Operand& source = instruction.operands[1 + index];
    const uint32_t* words = warp.row(source);
    for (int lane = 0; lane < kLanes; ++lane) packed[lane] |= uint64_t{words[lane]} << (index * bits);
    Undefined part = warp.undefined(source, mask);
    part.bytes = static_cast<uint8_t>((part.bytes & low_bits(bits / 8)) << (index * bits / 8));
    undefined.merge(part);
  }
  if (result.bits == 64) {
    write_lanes(warp, result, mask, [&](int lane) { return packed[lane]; });
  } else {
    write_lanes(warp, result, mask, [&](int lane) { return static_cast<uint32_t>(packed[lane]); });
  }
  warp.define(result, mask, undefined);
}

void run_unpack(Warp& warp, const Instruction& instruction, Mask mask) {
  const Operand& source = instruction.operands.back();
  const int bits = source.bits / instruction.count;
  const auto kept = static_cast<uint32_t>(low_bits(bits));
  const Undefined whole = warp.undefined(source, mask);
  for (int index = 0; index < instruction.count; ++index) {
    const Operand& result = instruction.operands[index];
    const uint32_t* words = warp.row(source) + (index * bits / 32) * kLanes;
    const int shift = index * bits % 32;
    write_lanes(warp, result, mask, [&](int lane) { return (words[lane] >> shift) & kept; });
    const auto bytes = static_cast<uint8_t>((whole.bytes >> (index * bits / 8)) & low_bits(bits / 8));
    warp.define(result, mask, {bytes != 0 ? whole.lanes : 0, bytes, whole.origin});
  }
}

void run_read_clock(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  for (const int lane : EachLane(mask))
    warp.set(instruction.operands[0], lane, static_cast<uint64_t>(now) >> instruction.mode);
}

bool is_list(const Argument& argument) { return argument.kind == Argument::Kind::Vector && argument.items.size() > 1; }

void decode_packing_move(Decoder& decoder, Type type, const Argument& result, const Argument& source) {
  const bool packs = is_list(source);
  const std::vector<Argument>& parts = packs ? source.items : result.items;
  const size_t bits = bits_of(type) / parts.size();
  if ((parts.size() != 2 && parts.size() != 4) || bits < 8) decoder.fail("it packs two or four parts of whole bytes");
  const Type part_type = bits == 8 ? Type::B8 : bits == 16 ? Type::B16 : Type::B32;
  decoder.instruction.count = static_cast<uint8_t>(parts.size());
  if (packs) decoder.add(result, type, Use::WriteByHandler);
  for (const Argument& part : parts) decoder.add(part, part_type, packs ? Use::ReadByHandler : Use::WriteByHandler);
  if (!packs) decoder.add(source, type, Use::ReadByHandler);
  decoder.emit(packs ? run_pack : run_unpack);
}

void decode_move(Decoder& decoder) {
  const Type type = decoder.expect_type();
  const Argument& result = decoder.next_argument();
  const Argument& source = decoder.next_argument();
  if (is_list(result) || is_list(source)) return decode_packing_move(decoder, type, result, source);
  for (const std::string_view clock : {"%clock", "%clock64", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi"}) {
    if (source.name != clock) continue;
    decoder.instruction.mode = clock.ends_with("hi") ? 32 : 0;
    decoder.add(result, type, Use::Write);
    return decoder.emit(run_read_clock);
  }
  const bool is_special = decoder.symbols().find_special_register(source.name).has_value();
  decoder.add(result, type, Use::WriteByHandler);
  decoder.add(source, type, Use::ReadByHandler, is_special ? Width::AtLeast : Width::Exact);
  decoder.emit(run_move);
}

/// Only the side that is chosen has to be defined.
void run_select(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const Mask chosen = warp.lanes_where(operands[3]);
  Undefined undefined = warp.undefined(operands[3], mask);
  undefined.merge(warp.undefined(operands[1], mask & chosen));
  undefined.merge(warp.undefined(operands[2], mask & ~chosen));
  instruction.inner(warp, instruction, mask);
  warp.define(operands[0], mask, undefined);
}

void decode_select(Decoder& decoder) {
  const Type type = decoder.expect_type();
  if (bits_of(type) < 16) decoder.fail_unknown();
  decoder.result(type, Use::WriteByHandler);
  for (const Type source : {type, type, Type::Pred}) decoder.source(source, Use::ReadByHandler);
  decoder.instruction.inner = bits_of(type) == 64
                                  ? lanewise([](uint64_t a, uint64_t b, bool first) { return first ? a : b; })
                                  : lanewise([](uint32_t a, uint32_t b, bool first) { return first ? a : b; });
  decoder.emit(run_select);
}

// ---- Comparisons. `mode` has a bit for each outcome that gives true.

constexpr uint8_t kLess = 1;
constexpr uint8_t kEqual = 2;
constexpr uint8_t kGreater = 4;
constexpr uint8_t kUnordered = 8;

template <class T>
bool compare(uint8_t outcomes, T a, T b) {
  const int outcome = (a < b ? kLess : 0) | (a == b ? kEqual : 0) | (a > b ? kGreater : 0);
  return ((outcome == 0 ? kUnordered : outcome) & outcomes) != 0;
}

uint8_t decode_outcomes(Decoder& decoder, Type type) {
  if (const auto choice = decoder.take_one_of({"lt", "eq", "le", "gt", "ne", "ge"})) return *choice + 1;
  if (is_float(type)) return decoder.expect_one_of({"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"}) + 7;
  if (is_signed(type)) decoder.fail_unknown();
  constexpr std::array<uint8_t, 4> kUnsignedOutcomes{kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsignedOutcomes[decoder.expect_one_of({"lo", "ls", "hi", "hs"})];
}

bool compare_floats(const Instruction& instruction, uint64_t a, uint64_t b, int half) {
  const Type type = element_of(instruction.source_type);
  const double smallest = !instruction.flush_subnormals ? 0 : type == Type::F16 ? 0x1p-14 : 0x1p-126;
  const auto value = [&](uint64_t bits) { return flush_below(float_value(bits >> (16 * half), type), smallest); };
  return compare(instruction.mode, value(a), value(b));
}

enum class Combine : uint8_t { And, Or, Xor };

/// Any form of `setp` and `set`. The operands are two results, two sources and a predicate to combine with.
void run_general_compare(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const Type type = instruction.source_type;
  const Mask other = warp.lanes_where(operands[4]);
  for (const int lane : EachLane(mask)) {
    const uint64_t a = warp.get(operands[2], lane);
    const uint64_t b = warp.get(operands[3], lane);
    std::array<bool, 2> truths{};
    if (is_float(type)) {
      truths[0] = compare_floats(instruction, a, b, 0);
    } else {
      truths[0] = is_signed(type)
                      ? compare(instruction.mode, sign_extend(a, bits_of(type)), sign_extend(b, bits_of(type)))
                      : compare(instruction.mode, a, b);
    }
    truths[1] = is_pair(type) ? compare_floats(instruction, a, b, 1) : !truths[0];
    for (bool& truth : truths) {
      const auto combine = static_cast<Combine>(instruction.immediates[0]);
      const bool with = has_lane(other, lane);
      truth = combine == Combine::And ? truth && with : combine == Combine::Or ? truth || with : truth != with;
    }

    const uint64_t one = is_float(instruction.type) ? float_bits(1, element_of(instruction.type)) : UINT32_MAX;
    const bool packs = instruction.type != Type::Pred && is_pair(type);
    const uint64_t first = truths[0] ? one : 0;
    const uint64_t second = truths[1] ? one : 0;
    warp.set(operands[0], lane, packs ? (first & 0xFFFF) | second << 16 : first);
    warp.set(operands[1], lane, truths[1] ? kAllLanes : 0);
  }
}

template <class T>
Handler plain_compare() {
  return lanewise([](const Instruction& instruction, T a, T b) { return compare(instruction.mode, a, b); });
}

void decode_compare(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  instruction.type = decoder.opcode() == "set" ? decoder.expect_type() : Type::Pred;
  const Type type = instruction.source_type = decoder.expect_type();
  if (bits_of(type) < 16 || bits_of(element_of(type)) < 16) decoder.fail_unknown();
  instruction.mode = decode_outcomes(decoder, type);
  instruction.flush_subnormals = decoder.take("ftz");
  const std::optional<int> combine = decoder.take_one_of({"and", "or", "xor"});

  const bool is_plain = instruction.type == Type::Pred && !combine && !instruction.flush_subnormals &&
                        decoder.peek_argument().kind != Argument::Kind::Pair;
  if (is_plain && (is_integer(type) || type == Type::F32)) {
    decoder.result(Type::Pred);
    decoder.sources(type, 2);
    if (type == Type::F32) return decoder.emit(plain_compare<float>());
    return decoder.emit(for_integer(decoder, type, []<class T>(T) { return plain_compare<T>(); }));
  }
  instruction.immediates[0] = combine.value_or(0);
  decoder.result_and_predicate(instruction.type);
  decoder.sources(type, 2);
  combine ? decoder.source(Type::Pred) : decoder.add_constant(1, Type::Pred);
  decoder.emit(run_general_compare);
}

void run_select_by_sign(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  for (const int lane : EachLane(mask)) {
    const uint64_t sign = warp.get(operands[3], lane);
    const bool first =
        instruction.source_type == Type::S32 ? sign_extend(sign, 32) >= 0 : compare_floats(instruction, sign, 0, 0);
    warp.set(operands[0], lane, warp.get(operands[first ? 1 : 2], lane));
  }
}

void decode_select_by_sign(Decoder& decoder) {
  decode_uniform_operands(decoder, 2);
  decoder.source(decoder.instruction.source_type = decoder.expect_type({Type::S32, Type::F32}));
  decoder.instruction.mode = kGreater | kEqual;
  decoder.instruction.flush_subnormals = decoder.take("ftz");
  decoder.emit(run_select_by_sign);
}

constexpr Opcode kOpcodes[] = {
    {"mov", decode_move},    {"selp", decode_select},         {"setp", decode_compare},
    {"set", decode_compare}, {"slct", decode_select_by_sign},
};

}  // namespace

std::span<const Opcode> select_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
