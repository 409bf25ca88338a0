#include <algorithm>
#include <utility>

#include "analysis/index_map.h"
#include "passes/fold.h"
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

/// Appends one trip of the loop, and returns what it yields.
ir::Values append_trip(ir::Builder& b, const Op& loop, Value index, ir::Values carried) {
  const ir::Block& body = loop.regions[0];
  Copier copier(b.function());
  copier.substitute(body.arguments[0], index);
  for (size_t i = 0; i < carried.size(); ++i) copier.substitute(body.arguments[i + 1], carried[i]);
  for (size_t i = 0; i + 1 < body.ops.size(); ++i) b.block().ops.push_back(copier.copy(*body.ops[i]));
  for (size_t i = 0; i < carried.size(); ++i) carried[i] = copier[body.yielded()[i]];
  return carried;
}

ir::Block repeated_body(ir::Function& function, const Op& loop, int copies, int64_t step) {
  const ir::Block& body = loop.regions[0];
  ir::Block block;
  for (const Value argument : body.arguments) function.add_argument(block, function.type(argument));
  ir::Builder b(function, block);
  b.set_location(loop.location);
  const Value first = block.arguments[0];
  ir::Values carried(block.arguments.begin() + 1, block.arguments.end());
  for (int copy = 0; copy < copies; ++copy)
    carried = append_trip(b, loop, b.binary(OpKind::Add, first, b.integer(b.type(first), copy * step)), carried);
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

/// A guess at each thread's instructions in one trip. None if the loop should stay one whatever its size.
std::optional<int64_t> work_of_trip(const ir::Function& function, const Op& loop, int threads) {
  constexpr int kOfCostly = 4;
  constexpr int kOfExchange = 16;
  int64_t work = 0;
  bool is_plain = loop.attributes.num_stages == 0;
  ir::walk(loop.regions[0], [&](const Op& op) {
    if (op.kind == OpKind::Yield || op.kind == OpKind::AddPtr || analysis::only_moves_elements(op.kind)) return;
    is_plain &= op.kind != OpKind::For && op.kind != OpKind::While && op.kind != OpKind::Dot &&
                !op.is(ir::Observable) && op.kind != OpKind::InlineAsm;
    if (op.operands.empty()) return;
    const int64_t elements = std::max<int64_t>(function.type(op.operands[0]).size() / threads, 1);
    work += elements * (op.is(ir::Costly) ? kOfCostly : 1);
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan || op.kind == OpKind::Libdevice) work += kOfExchange;
  });
  return is_plain ? std::optional(work) : std::nullopt;
}

}  // namespace

bool unroll_short_loops(ir::Function& function, int threads) {
  constexpr int64_t kMostTrips = 8;
  constexpr int64_t kMostWork = 1024;
  bool changed = false;
  rewrite_ops(function, [&](ir::Builder& b, const Op& loop) {
    const int64_t trips = loop.kind == OpKind::For ? constant_trip_count(function, loop).value_or(0) : 0;
    if (trips < 2 || trips > kMostTrips ||
        trips * work_of_trip(function, loop, threads).value_or(kMostWork) > kMostWork)
      return true;
    const int64_t start = *function.constant_int(loop.operands[0]);
    const int64_t step = *function.constant_int(loop.operands[2]);
    ir::Values carried(loop.operands.begin() + 3, loop.operands.end());
    for (int64_t trip = 0; trip < trips; ++trip)
      carried = append_trip(b, loop, b.integer(b.type(loop.operands[0]), start + trip * step), carried);
    for (size_t i = 0; i < carried.size(); ++i)
      take_over(function, b.unary(OpKind::Bitcast, carried[i]), loop.results[i]);
    changed = true;
    return false;
  });
  return changed;
}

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
