// Instructions that pass values between the lanes of a warp. None of them orders memory.

#include "sim/instructions/families.h"
#include "sim/instructions/reduce.h"
#include "sim/machine/warp.h"

namespace tilec::sim {
namespace {

Mask members_of(Warp& warp, const Instruction& instruction, Mask mask, int lane) {
  return static_cast<Mask>(warp.get(instruction.operands.back(), lane)) & mask;
}

/// Takes `.sync` and the mask of members, which ends the operands.
void emit_with_members(Decoder& decoder, Handler handler) {
  decoder.expect("sync");
  decoder.source(Type::B32, Use::Decide);
  decoder.instruction.convergence = Convergence::Members;
  decoder.emit(handler);
}

/// Sets the result to `compute(members)` in each lane. It is undefined if the source is in any member.
template <class Compute>
void combine_members(Warp& warp, const Instruction& instruction, Mask mask, Compute compute) {
  const Operand& result = instruction.operands[0];
  const Undefined source = warp.undefined(instruction.operands[1], mask);
  Undefined undefined{.origin = source.origin};
  Lanes<uint32_t> values{};
  Mask last_members = 0;
  uint32_t value = 0;
  for (const int lane : EachLane(mask)) {
    const Mask members = members_of(warp, instruction, mask, lane);
    if (members != std::exchange(last_members, members)) value = compute(members);
    values[lane] = value;
    if ((members & source.lanes) != 0) undefined.lanes |= lane_bit(lane);
  }
  warp.store_row(result.row, values, mask);
  warp.define(result, mask, undefined);
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

/// The lane to read, or -1 if it is out of range and the lane keeps its own value.
int shuffle_source(Shuffle mode, int lane, uint32_t operand, uint32_t control) {
  const int distance = static_cast<int>(operand % kLanes);
  const int segment = static_cast<int>((control >> 8) % kLanes);
  const int limit = (lane & segment) | (static_cast<int>(control % kLanes) & ~segment);
  if (mode == Shuffle::Up) return lane - distance >= limit ? lane - distance : -1;
  const int source = mode == Shuffle::Down        ? lane + distance
                     : mode == Shuffle::Butterfly ? lane ^ distance
                                                  : (lane & segment) | (distance & ~segment);
  return source <= limit ? source : -1;
}

void run_shuffle(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const uint32_t* words = warp.row(operands[2]);
  const uint32_t* distances = warp.row(operands[3]);
  const uint32_t* controls = warp.row(operands[4]);
  const uint32_t* members = warp.row(operands[5]);
  const Undefined source = warp.undefined(operands[2], mask);
  Undefined undefined = warp.undefined(operands[3], mask);
  Lanes<uint32_t> values{};
  Mask in_range = 0;
  for (const int lane : EachLane(mask)) {
    int from = shuffle_source(static_cast<Shuffle>(instruction.mode), lane, distances[lane], controls[lane]);
    in_range |= from >= 0 ? lane_bit(lane) : 0;
    from = from >= 0 ? from : lane;
    values[lane] = words[from];
    if (!has_lane(members[lane] & mask, from)) {
      undefined.merge({lane_bit(lane), 0xFF, {Origin::Kind::AbsentLane, warp.pc(), static_cast<uint32_t>(from)}});
    } else if (has_lane(source.lanes, from)) {
      undefined.merge({lane_bit(lane), source.bytes, source.origin});
    }
  }
  warp.store_row(operands[0].row, values, mask);
  warp.define(operands[0], mask, undefined);
  warp.set_predicate(operands[1], in_range, mask);
}

void decode_shuffle(Decoder& decoder) {
  decoder.instruction.mode = decoder.expect_one_of({"up", "down", "bfly", "idx"});
  decoder.result_and_predicate(decoder.expect_type({Type::B32}), Use::WriteByHandler);
  for (const Use use : {Use::ReadByHandler, Use::ReadByHandler, Use::Decide}) decoder.source(Type::B32, use);
  emit_with_members(decoder, run_shuffle);
}

enum class Vote : uint8_t { All, Any, Uniform, Ballot };

void run_vote(Warp& warp, const Instruction& instruction, Mask mask) {
  const Mask votes = warp.lanes_where(instruction.operands[1]);
  const auto mode = static_cast<Vote>(instruction.mode);
  combine_members(warp, instruction, mask, [&](Mask members) {
    const Mask ballot = votes & members;
    if (mode == Vote::Ballot) return ballot;
    const bool holds = mode == Vote::Any ? ballot != 0 : ballot == members || (mode == Vote::Uniform && ballot == 0);
    return holds ? kAllLanes : 0;
  });
}

void decode_vote(Decoder& decoder) {
  decoder.instruction.mode = decoder.expect_one_of({"all", "any", "uni", "ballot"});
  const bool is_ballot = static_cast<Vote>(decoder.instruction.mode) == Vote::Ballot;
  decoder.result(decoder.expect_type({is_ballot ? Type::B32 : Type::Pred}), Use::WriteByHandler);
  decoder.source(Type::Pred, Use::ReadByHandler);
  emit_with_members(decoder, run_vote);
}

void run_reduce(Warp& warp, const Instruction& instruction, Mask mask) {
  const Reduction reduction{static_cast<ReduceOp>(instruction.mode), instruction.type};
  const uint32_t* words = warp.row(instruction.operands[1]);
  combine_members(warp, instruction, mask, [&](Mask members) {
    uint32_t total = words[first_lane(members)];
    for (const int lane : EachLane(members & (members - 1))) total = reduction.combine(total, words[lane]);
    return total;
  });
}

void decode_reduce(Decoder& decoder) {
  const ReduceOp op = decode_reduce_op(decoder);
  const Type type = decoder.instruction.type = decoder.expect_type({Type::B32, Type::U32, Type::S32, Type::F32});
  if (op > ReduceOp::Xor || (type == Type::F32 && op != ReduceOp::Min && op != ReduceOp::Max)) decoder.fail_unknown();
  if (type == Type::F32) decoder.require_capability(100);
  decoder.result(type, Use::WriteByHandler);
  decoder.source(type, Use::ReadByHandler);
  emit_with_members(decoder, run_reduce);
}

/// `mode` is 1 for match.all.
void run_match(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  Lanes<uint32_t> matches{};
  Mask all_match = 0;
  for (const int lane : EachLane(mask)) {
    const Mask members = members_of(warp, instruction, mask, lane);
    for (const int other : EachLane(members)) {
      matches[lane] |= warp.get(operands[2], other) == warp.get(operands[2], lane) ? lane_bit(other) : 0;
    }
    all_match |= matches[lane] == members ? lane_bit(lane) : 0;
    if (instruction.mode != 0 && matches[lane] != members) matches[lane] = 0;
  }
  warp.store_row(operands[0].row, matches, mask);
  warp.set_predicate(operands[1], all_match, mask);
}

void decode_match(Decoder& decoder) {
  decoder.instruction.mode = decoder.expect_one_of({"any", "all"});
  decoder.result_and_predicate(Type::B32);
  decoder.source(decoder.expect_type({Type::B32, Type::B64}), Use::Decide);
  emit_with_members(decoder, run_match);
}

void run_elect(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const int leader = first_lane(members_of(warp, instruction, mask, lane));
    warp.set(instruction.operands[0], lane, leader);
    warp.set(instruction.operands[1], lane, lane == leader ? kAllLanes : 0);
  }
}

void decode_elect(Decoder& decoder) {
  decoder.require_capability(90);
  decoder.result_and_predicate(Type::B32);
  emit_with_members(decoder, run_elect);
}

void run_active_mask(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) warp.set(instruction.operands[0], lane, mask);
}

void decode_active_mask(Decoder& decoder) {
  decoder.result(decoder.expect_type({Type::B32}));
  decoder.emit(run_active_mask);
}

constexpr Opcode kOpcodes[] = {
    {"shfl", decode_shuffle}, {"vote", decode_vote},   {"redux", decode_reduce},
    {"match", decode_match},  {"elect", decode_elect}, {"activemask", decode_active_mask},
};

}  // namespace

std::span<const Opcode> collective_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
