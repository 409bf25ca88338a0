#include "gpu/schedule/programs.h"

#include <algorithm>
#include <array>

#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

constexpr unsigned kFromMemory = 8;

/// A bit for each axis whose program id `value` is computed from, and kFromMemory.
unsigned origins_of(const ir::Function& function, const analysis::Uses& uses, Value value) {
  unsigned origins = 0;
  analysis::walk_sources(function, uses, {value}, [&](Value source) {
    const Op* op = function.definition(source);
    if (op != nullptr && op->kind == OpKind::ProgramId) origins |= 1U << op->attributes.axis;
    if (op != nullptr && op->is(ir::ReadsGlobal)) origins |= kFromMemory;
    return true;
  });
  return origins;
}

/// A guess at whether a scalar rises (1) or falls (-1) with the program id on `axis`. It decides only speed.
int slope_of(const ir::Function& function, Value value, int axis, int depth = 12) {
  const Op* op = function.definition(value);
  if (op == nullptr || depth == 0 || !op->is(ir::Pure) || op->kind == OpKind::RemS || op->kind == OpKind::RemU)
    return 0;
  if (op->kind == OpKind::ProgramId) return op->attributes.axis == axis ? 1 : 0;
  int sum = 0;
  for (size_t i = op->kind == OpKind::Select ? 1 : 0; i < op->operands.size(); ++i)
    sum += slope_of(function, op->operands[i], axis, depth - 1) * (op->kind == OpKind::Sub && i == 1 ? -1 : 1);
  return std::clamp(sum, -1, 1);
}

/// Whether the loop's one dot takes one operand by the first program id alone, and the other by the second.
bool is_plain_product(const ir::Function& function, const Op& loop) {
  const analysis::Uses uses(function);
  std::vector<unsigned> origins;
  ir::walk(loop.regions[0], [&](const Op& op) {
    for (size_t side = 0; op.kind == OpKind::Dot && side < 2; ++side)
      origins.push_back(origins_of(function, uses, op.operands[side]) & 3);
  });
  std::ranges::sort(origins);
  return origins == std::vector<unsigned>{1, 2};
}

Value grid_query(ir::Builder& b, OpKind kind, int axis) {
  return b.value(kind, {}, ir::Type::of(ir::Scalar::I32), {.axis = axis});
}

/// Says that `id` is no larger than the hardware's own would be, which analyses count on.
Value as_program_id(ir::Builder& b, Value id, int axis) {
  return b.binary(OpKind::And, id, b.i32(axis == 0 ? 0x7FFFFFFF : 0xFFFF));
}

using Ids = std::array<Value, 3>;

/// Makes the queries of this kind under `block` give `values`.
void answer(const ir::Block& block, OpKind kind, const Ids& values) {
  ir::walk(block, [&](Op& op) {
    if (op.kind != kind) return;
    op.operands = {values[op.attributes.axis]};
    op.kind = OpKind::Bitcast;
    op.attributes = {};
  });
}

/// Within each group of `height` rows of the grid, runs down the columns.
void run_down_columns(ir::Builder& b, Ids& ids, Value height) {
  const Value row = b.binary(OpKind::RemU, ids[1], height);
  const Value top = b.binary(OpKind::Sub, ids[1], row);
  const Value rows = b.binary(OpKind::MinU, height, b.binary(OpKind::Sub, grid_query(b, OpKind::NumPrograms, 1), top));
  const Value place = b.binary(OpKind::Add, b.binary(OpKind::Mul, row, grid_query(b, OpKind::NumPrograms, 0)), ids[0]);
  ids[0] = b.binary(OpKind::DivU, place, rows);
  ids[1] = b.binary(OpKind::Add, top, b.binary(OpKind::RemU, place, rows));
}

/// Programs that share operands come together.
void order_as_product(ir::Builder& b, Ids& ids) {
  const Value width = grid_query(b, OpKind::NumPrograms, 0);
  run_down_columns(b, ids, b.select(b.compare(Predicate::Lt, width, b.i32(1 << 28)), b.i32(8), b.i32(1)));
}

/// Adds parameters for the sides of the grid of programs.
Ids add_grid(ir::Function& function, const std::string& name) {
  Ids sides;
  for (int axis = 0; axis < 3; ++axis)
    sides[axis] =
        function.add_parameter({.name = name + '.' + "xyz"[axis], .non_negative = true}, ir::Type::of(ir::Scalar::I32));
  return sides;
}

Ids ids_of(ir::Builder& b, Value number, const Ids& sides) {
  const Value row = b.binary(OpKind::DivU, number, sides[0]);
  return {as_program_id(b, b.binary(OpKind::RemU, number, sides[0]), 0),
          as_program_id(b, b.binary(OpKind::RemU, row, sides[1]), 1),
          as_program_id(b, b.binary(OpKind::DivU, row, sides[1]), 2)};
}

}  // namespace

std::vector<const Op*> loops_of_dots(const ir::Function& function) {
  std::vector<const Op*> loops;
  ir::walk(function.body(), [&](const Op& op) {
    if (op.kind == OpKind::For && holds(op, OpKind::Dot)) loops.push_back(&op);
  });
  return loops;
}

bool has_independent_programs(const ir::Function& function) {
  const analysis::Uses uses(function);
  bool can_tell = function.is_thread_level();
  ir::walk(function.body(), [&](const Op& op) {
    const bool is_atomic = op.kind == OpKind::Atomic || op.kind == OpKind::AtomicCas;
    const bool reads_machine = op.kind == OpKind::InlineAsm && op.attributes.text.find('%') != std::string::npos;
    can_tell |= op.attributes.is_volatile || reads_machine || (is_atomic && !uses.of(op.result()).empty());
    can_tell |= analysis::may_poll(op);
    can_tell |= op.kind == OpKind::Print || op.kind == OpKind::Assert;  // They name the block.
  });
  return !can_tell;
}

bool reorder_programs(ir::Function& function, std::vector<Remark>& remarks) {
  const std::vector<const Op*> loops = loops_of_dots(function);
  if (loops.empty() || !has_independent_programs(function)) return false;
  std::array<int, 3> slopes{};
  for (int axis = 0; axis < 3; ++axis) {
    for (const Op* loop : loops)
      slopes[axis] += slope_of(function, loop->operands[1], axis) - slope_of(function, loop->operands[0], axis);
  }
  const bool is_product = loops.size() == 1 && slopes == std::array{0, 0, 0} && is_plain_product(function, *loops[0]);
  if (slopes[0] == 0 && slopes[1] <= 0 && slopes[2] <= 0 && !is_product) return false;

  ir::Block opening;
  ir::Builder b(function, opening);
  b.set_location(loops[0]->location);
  Ids ids;
  for (int axis = 0; axis < 3; ++axis) ids[axis] = grid_query(b, OpKind::ProgramId, axis);
  const Value width = grid_query(b, OpKind::NumPrograms, 0);
  if (is_product) {
    order_as_product(b, ids);
  } else if (slopes[0] != 0) {
    // With the usual tiles, what this many programs of attention read fits the L2 cache.
    constexpr int kProgramsInGroup = 512;
    run_down_columns(b, ids, b.binary(OpKind::MaxU, b.binary(OpKind::DivU, b.i32(kProgramsInGroup), width), b.i32(1)));
  }
  for (int axis = 0; axis < 3; ++axis) {
    const Value last = b.binary(OpKind::Sub, grid_query(b, OpKind::NumPrograms, axis), b.i32(1));
    ids[axis] = as_program_id(b, slopes[axis] > 0 ? b.binary(OpKind::Sub, last, ids[axis]) : ids[axis], axis);
  }
  answer(function.body(), OpKind::ProgramId, ids);
  function.body().ops.insert(function.body().ops.begin(), opening.ops.begin(), opening.ops.end());
  remarks.push_back({function.location(loops[0]->location).source, "program-order",
                     is_product ? "programs that share operands run together" : "the longest programs start first"});
  return true;
}

bool gains_from_persistence(const Plan& plan, int shared_bytes) {
  const std::vector<const Op*> loops = loops_of_dots(plan.function);
  if (loops.size() != 1 || plan.uses.parent(*loops[0]) != nullptr || plan.schedule.dots.empty()) return false;
  const RingSchedule* ring = plan.schedule.ring_of(*loops[0]);
  const auto is_same_everywhere = [&](Value bound) { return origins_of(plan.function, plan.uses, bound) == 0; };
  const auto feeds_loop = [&](const auto& copy) {
    return plan.uses.parent(*copy.first) == nullptr && copy.first->is(ir::ReadsGlobal);
  };
  return ring != nullptr && ring->has_tensor_copies && 2 * shared_bytes > plan.options.target.shared_bytes &&
         std::all_of(loops[0]->operands.begin(), loops[0]->operands.begin() + 3, is_same_everywhere) &&
         std::ranges::none_of(plan.copies, feeds_loop) && has_independent_programs(plan.function);
}

std::array<int32_t, 3> folded_grid(const std::array<int32_t, 3>& grid) {
  const int64_t rows = int64_t{grid[1]} * grid[2];
  const int64_t layers = ceil_div(rows, kLongestSide);
  return {grid[0], static_cast<int32_t>(ceil_div(rows, layers)), static_cast<int32_t>(layers)};
}

void fold_grid(ir::Function& function) {
  const ir::Type i32 = ir::Type::of(ir::Scalar::I32);
  const ir::Block program{{}, std::exchange(function.body().ops, {})};
  ir::walk(program, [&](const Op& op) {
    if (op.kind == OpKind::Print)
      throw function.error_at(op, "a GPU prints only where the grid's second and third sides are at most 65535");
  });
  ir::Builder b(function);
  if (!program.ops.empty()) b.set_location(program.ops[0]->location);
  Ids sides = {grid_query(b, OpKind::NumPrograms, 0)};
  for (const int axis : {1, 2})
    sides[axis] = function.add_parameter({.name = std::string("programs.") + "xyz"[axis], .non_negative = true}, i32);
  const Value layer = grid_query(b, OpKind::ProgramId, 2);
  const Value before = b.value(OpKind::Mul, {layer, grid_query(b, OpKind::NumPrograms, 1)}, i32, {.is_unsigned = true});
  const Value row = b.value(OpKind::Add, {before, grid_query(b, OpKind::ProgramId, 1)}, i32, {.is_unsigned = true});
  const Value depth = b.binary(OpKind::DivU, row, sides[1]);
  answer(program, OpKind::ProgramId,
         {grid_query(b, OpKind::ProgramId, 0), as_program_id(b, b.binary(OpKind::RemU, row, sides[1]), 0),
          as_program_id(b, depth, 0)});
  answer(program, OpKind::NumPrograms, sides);

  std::vector<ir::Block> regions(2);
  ir::Builder(function, regions[0]).op(OpKind::Exit, {});
  for (ir::Block& region : regions) ir::Builder(function, region).yield({});
  b.op(OpKind::If, {b.compare(Predicate::GeU, depth, sides[2])}, {}, {}, std::move(regions));
  function.body().ops.insert(function.body().ops.end(), program.ops.begin(), program.ops.end());
}

bool split_programs(ir::Function& function, int parts, bool as_product) {
  const ir::Type i32 = ir::Type::of(ir::Scalar::I32);
  const Ids sides = add_grid(function, "whole");
  const Value first = function.add_parameter({.name = "whole.first", .non_negative = true}, i32);
  ir::Block opening;
  ir::Builder b(function, opening);
  b.set_location(function.body().ops.front()->location);
  const Value block = grid_query(b, OpKind::ProgramId, 0);
  const Value part = b.binary(OpKind::And, block, b.i32(parts - 1));
  const Value before = b.binary(OpKind::DivU, block, b.i32(parts));
  Ids ids = ids_of(b, b.value(OpKind::Add, {first, before}, i32, {.is_unsigned = true}), sides);
  if (as_product) order_as_product(b, ids);
  for (int axis = 0; as_product && axis < 2; ++axis) ids[axis] = as_program_id(b, ids[axis], axis);
  if (!passes::keep_part_of_columns(function, part, parts)) return false;
  answer(function.body(), OpKind::ProgramId, ids);
  function.body().ops.insert(function.body().ops.begin(), opening.ops.begin(), opening.ops.end());
  answer(function.body(), OpKind::NumPrograms, sides);
  return true;
}

void make_persistent(ir::Function& function) {
  const ir::Type i32 = ir::Type::of(ir::Scalar::I32);
  const Ids sides = add_grid(function, "grid");
  const Value count = function.add_parameter({.name = "grid.count", .non_negative = true}, i32);
  const ir::Block program{{}, std::exchange(function.body().ops, {})};
  const ir::LocationId location = program.ops.front()->location;

  std::vector<ir::Block> body(1);
  const Value number = function.add_argument(body[0], i32);
  ir::Builder b(function, body[0]);
  b.set_location(location);
  answer(program, OpKind::ProgramId, ids_of(b, number, sides));
  answer(program, OpKind::NumPrograms, sides);
  body[0].ops.insert(body[0].ops.end(), program.ops.begin(), program.ops.end());
  b.yield({});

  b.set_block(function.body());
  b.op(OpKind::For, {grid_query(b, OpKind::ProgramId, 0), count, grid_query(b, OpKind::NumPrograms, 0)}, {}, {},
       std::move(body));
}

}  // namespace tilec::gpu
