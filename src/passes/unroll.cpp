#include <algorithm>
#include <utility>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

constexpr int kMostCopies = 64;
constexpr int64_t kLongestStep = 1 << 24;

ir::Block repeated_body(ir::Function& function, const Op& loop, int copies, int64_t step) {
  const ir::Block& body = loop.regions[0];
  ir::Block block;
  for (const Value argument : body.arguments) function.add_argument(block, function.type(argument));
  ir::Builder b(function, block);
  b.set_location(loop.location);
  const Value first = block.arguments[0];
  ir::Values carried(block.arguments.begin() + 1, block.arguments.end());
  for (int copy = 0; copy < copies; ++copy) {
    Copier copier(function);
    copier.substitute(body.arguments[0], b.binary(OpKind::Add, first, b.integer(b.type(first), copy * step)));
    for (size_t i = 0; i < carried.size(); ++i) copier.substitute(body.arguments[i + 1], carried[i]);
    for (size_t i = 0; i + 1 < body.ops.size(); ++i) block.ops.push_back(copier.copy(*body.ops[i]));
    for (size_t i = 0; i < carried.size(); ++i) carried[i] = copier[body.yielded()[i]];
  }
  b.yield(carried);
  return block;
}

/// Puts the unrolled loop before `loop`, which is left with the remaining trips.
void unroll(ir::Builder& b, Op& loop, int copies, int64_t step) {
  const Value start = loop.operands[0];
  const Value stop = loop.operands[1];
  const auto number = [&](int64_t value) { return b.integer(b.type(start), value); };
  const Value span = b.binary(OpKind::Sub, b.binary(OpKind::Sub, stop, start), number(1));
  const Value trips = b.select(b.compare(Predicate::Lt, start, stop),
                               b.binary(OpKind::Add, b.binary(OpKind::DivU, span, number(step)), number(1)), number(0));
  const Value rounds = b.binary(OpKind::DivU, trips, number(copies));
  // With no trip left over, the index after the last may have wrapped.
  const Value next = b.binary(OpKind::Add, start, b.binary(OpKind::Mul, rounds, number(copies * step)));
  const Value is_exact = b.compare(Predicate::Eq, b.binary(OpKind::RemU, trips, number(copies)), number(0));

  ir::Values operands = loop.operands;
  operands[1] = b.select(is_exact, stop, next);
  operands[2] = number(copies * step);
  std::vector<ir::Type> types;
  for (const Value result : loop.results) types.push_back(b.type(result));
  std::vector<ir::Block> regions;
  regions.push_back(repeated_body(b.function(), loop, copies, step));
  const Op* unrolled = b.op(OpKind::For, operands, types, loop.attributes, std::move(regions));
  loop.operands[0] = next;
  loop.operands[1] = b.select(is_exact, next, stop);
  std::ranges::copy(unrolled->results, loop.operands.begin() + 3);
}

}  // namespace

void unroll_loops(ir::Function& function) {
  rewrite_ops(function, [&](ir::Builder& builder, Op& op) {
    const int copies = op.kind == OpKind::For ? std::min(std::exchange(op.attributes.unroll, 0), kMostCopies) : 0;
    if (copies < 2 || holds(op, OpKind::Dot)) return true;
    const int64_t step = function.constant_int(op.operands[2]).value_or(0);
    if (step > 0 && step <= kLongestStep) unroll(builder, op, copies, step);
    return true;
  });
}

}  // namespace tilec::passes
