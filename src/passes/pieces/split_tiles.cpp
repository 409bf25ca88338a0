#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "ir/view_access.h"
#include "passes/passes.h"
#include "passes/pieces/splitter.h"
#include "passes/rewrite.h"
#include "support/bits.h"

namespace tilec::passes {

using ir::Op;
using ir::OpKind;
using ir::Value;

bool Splitter::is_whole(Value value) const {
  for (int axis = 0; axis < type(value).rank(); ++axis) {
    if (count(value, axis) > 1 || cuts_.of(value, axis)[0].is_padded()) return false;
  }
  return true;
}

std::vector<Splitter::Cell> Splitter::cells(Value value) const {
  std::vector<Cell> all(1);
  for (int axis = 0; axis < type(value).rank(); ++axis) {
    for (const Cell& outer : std::exchange(all, {})) {
      for (int number = 0; number < count(value, axis); ++number) all.emplace_back(outer).push_back(number);
    }
  }
  return all;
}

ir::Type Splitter::type_at(Value value, const Cell& cell) const {
  ir::Type result = type(value);
  for (int axis = 0; axis < result.rank(); ++axis) result.shape[axis] = piece(value, cell, axis).length;
  return result;
}

Value Splitter::at(Value value, const Cell& cell) const {
  const auto found = pieces_.find(value.id);
  return found == pieces_.end() ? value : found->second.at(type(value).is_tile() ? cell : Cell());
}

ir::Values Splitter::at(const ir::Values& values, const Cell& cell) const {
  ir::Values tiles;
  for (const Value value : values) tiles.push_back(at(value, cell));
  return tiles;
}

void Splitter::set(Value value, const Cell& cell, Value tile) { pieces_[value.id][cell] = tile; }

Line Splitter::line(Value value, Cell cell, int axis) const {
  Line result{axis};
  for (cell[axis] = 0; cell[axis] < count(value, axis); ++cell[axis])
    result.pieces.push_back({piece(value, cell, axis), at(value, cell)});
  return result;
}

Value Splitter::without_padding(Value mask, Value value, const Cell& cell, int axis) {
  for (int each = 0; each < type(value).rank(); ++each) {
    const Piece& own = piece(value, cell, each);
    if (!own.is_padded() || (axis >= 0 && each != axis)) continue;
    const Value inside = b_.along_axis(compared(b_, ir::Predicate::Lt, b_.arange(own.length), own.valid), each,
                                       type_at(value, cell).shape);
    mask = mask ? b_.binary(OpKind::And, mask, inside) : inside;
  }
  return mask;
}

ir::Values Splitter::flattened(const ir::Values& values) const {
  ir::Values tiles;
  for (const Value value : values) {
    for (const Cell& cell : cells(value)) tiles.push_back(at(value, cell));
  }
  return tiles;
}

void Splitter::split_block(ir::Block& block) {
  for (const Value argument : std::exchange(block.arguments, {})) {
    if (is_whole(argument)) {
      block.arguments.push_back(argument);
    } else {
      define(argument, [&](const Cell& cell) { return function_.add_argument(block, type_at(argument, cell)); });
    }
  }
  for (Op* op : std::exchange(block.ops, {})) {
    for (ir::Block& region : op->regions) split_block(region);
    b_.set_block(block);
    b_.set_location(op->location);
    split(*op);
  }
}

void Splitter::split(Op& op) {
  if (op.kind == OpKind::Assume || op.kind == OpKind::Inspect) return;  // They are for the CPU executor.
  const auto whole = [&](Value value) { return is_whole(value); };
  const bool stays = std::ranges::all_of(op.operands, whole) && std::ranges::all_of(op.results, whole) &&
                     op.kind != OpKind::Slice && op.kind != OpKind::Concat;
  if (stays || op.is(ir::Structured) || op.kind == OpKind::Yield) return split_structured(op);
  if (op.kind == OpKind::Print) return split_print(op);
  if (ir::is_view_access(op.kind)) {
    for (const Cell& cell : cells(ir::ViewAccess(op).block)) split_view_access(op, cell);
    return;
  }
  for (const Cell& cell : cells(op.results.empty() ? op.operands[0] : op.result())) {
    if (op.kind == OpKind::Reduce) {
      split_reduce(op, cell);
    } else if (op.kind == OpKind::Scan) {
      if (cell[op.attributes.axis] == 0) split_scan(op, cell);
    } else if (op.kind == OpKind::Dot || op.kind == OpKind::Histogram) {
      set(op.result(), cell, op.kind == OpKind::Dot ? multiplied(op, cell) : counted(op, cell));
    } else if (op.is(ir::Pure) && !op.is(ir::Elementwise) && op.kind != OpKind::Constant) {
      for (const Value result : op.results) set(result, cell, rearranged(op, result, cell));
    } else {
      split_elementwise(op, cell);
    }
  }
}

/// The operation stays, with all the pieces of each operand and result in its place.
void Splitter::split_structured(Op& op) {
  op.operands = flattened(op.operands);
  for (const Value result : std::exchange(op.results, {})) {
    if (is_whole(result)) {
      op.results.push_back(result);
    } else {
      define(result, [&](const Cell& cell) { return function_.add_result(&op, type_at(result, cell)); });
    }
  }
  b_.block().ops.push_back(&op);
}

void Splitter::split_elementwise(const Op& op, const Cell& cell) {
  ir::Values operands = at(op.operands, cell);
  ir::Attributes attributes = op.attributes;
  if (op.kind == OpKind::Hint && attributes.hint == ir::HintKind::Im2col) return set(op.result(), cell, operands[0]);
  if (op.kind == OpKind::Hint && attributes.hint == ir::HintKind::MultipleOf) {
    for (int axis = 0; axis < std::ssize(cell); ++axis)
      attributes.dims[axis] = std::gcd(attributes.dims[axis], piece(op.result(), cell, axis).start);
  } else if (op.kind == OpKind::Hint) {
    for (int axis = 0; axis < std::ssize(cell); ++axis) {
      const Piece& own = piece(op.result(), cell, axis);
      attributes.dims[axis] = std::gcd(attributes.dims[axis], own.start | own.valid);
    }
  }
  const bool is_access = op.is(ir::ReadsGlobal | ir::WritesGlobal);
  const Value inside = is_access || op.kind == OpKind::Assert ? without_padding({}, op.operands[0], cell) : Value();
  const size_t mask = op.kind == OpKind::Load ? 1 : 2;
  if (inside && !is_access) {
    operands[0] = b_.select(inside, operands[0], b_.constant(type(inside), 1));
  } else if (inside && mask < operands.size()) {
    operands[mask] = b_.binary(OpKind::And, operands[mask], inside);
  } else if (inside) {
    operands.push_back(inside);
  }

  std::vector<ir::Type> types;
  for (const Value result : op.results) types.push_back(type_at(result, cell));
  const ir::Values& results = b_.op(op.kind, operands, types, attributes)->results;
  for (size_t i = 0; i < results.size(); ++i) set(op.results[i], cell, results[i]);
  const bool loads_zero =
      op.kind == OpKind::Load && (operands.size() < 3 || function_.constant_bits(operands[2]) == 0U);
  if (loads_zero || (op.kind == OpKind::FConvert && pads_with_zero_.contains(operands[0].id)))
    pads_with_zero_.insert(results[0].id);
}

/// The view of a padded piece ends where its padding starts.
void Splitter::split_view_access(const Op& op, const Cell& cell) {
  const ir::ViewAccess view(op);
  const int rank = view.rank();
  ir::Attributes attributes = op.attributes;
  ir::Values operands;
  for (const Value operand : op.operands)
    operands.push_back(at(operand, {cell.begin(), cell.begin() + type(operand).rank()}));
  for (int axis = 0; axis < rank; ++axis) {
    const Piece& own = piece(view.block, cell, axis);
    Value& extent = operands[1 + axis];
    Value& offset = operands[1 + 2 * rank + axis];
    if (type(offset).is_tile()) {
      if (const Value inside = without_padding({}, view.offsets[axis], {cell[0]}))
        offset = b_.select(inside, offset, b_.integer(type(offset), -1));
      continue;
    }
    if (own.is_padded() && std::ranges::count(attributes.dims, axis) == 0) {
      const Value distance =
          b_.binary(OpKind::Mul, b_.resize_signed(offset, ir::Scalar::I64), operands[1 + rank + axis]);
      operands[0] = b_.binary(OpKind::AddPtr, operands[0], distance);
      offset = b_.i32(0);
      extent = b_.i64(own.start + own.valid);
      attributes.dims.insert(std::ranges::upper_bound(attributes.dims, axis), axis);
    } else if (own.is_padded()) {
      const Value end =
          b_.binary(OpKind::Add, b_.resize_signed(offset, ir::Scalar::I64), b_.i64(own.start + own.valid));
      extent = b_.binary(OpKind::MinS, extent, b_.binary(OpKind::MaxS, end, b_.i64(0)));
    }
    offset = with_number(b_, OpKind::Add, offset, own.start);
  }
  if (op.kind != OpKind::ViewLoad) {
    b_.op(op.kind, operands, {}, attributes);
    return;
  }
  set(op.result(), cell, b_.value(op.kind, operands, type_at(op.result(), cell), attributes));
  if (attributes.padding == ir::Padding::Zero) pads_with_zero_.insert(at(op.result(), cell).id);
}

/// One padded tile that holds the pieces of `cell` on the axes before `axis`, and all of the others.
Value Splitter::assembled(Value value, Cell cell, int axis) {
  if (axis == type(value).rank()) return at(value, cell);
  Line all{axis};
  for (cell[axis] = 0; cell[axis] < count(value, axis); ++cell[axis])
    all.pieces.push_back({piece(value, cell, axis), assembled(value, cell, axis + 1)});
  const int extent = type(value).shape[axis];
  return window(b_, all, {0, static_cast<int>(std::bit_ceil(static_cast<uint32_t>(extent))), extent});
}

void Splitter::split_print(const Op& op) {
  ir::Values operands;
  ir::Attributes attributes = op.attributes;
  for (const Value operand : op.operands) {
    operands.push_back(assembled(operand, Cell(type(operand).rank()), 0));
    std::ranges::copy(type(operand).shape, std::back_inserter(attributes.dims));
  }
  b_.op(OpKind::Print, operands, {}, attributes);
}

bool needs_splitting(const ir::Function& function) {
  bool found = false;
  ir::walk(function.body(), [&](const Op& op) {
    found |= op.kind == OpKind::Slice || op.kind == OpKind::Concat;
    for (const Value result : op.results) found |= !std::ranges::all_of(function.type(result).shape, is_power_of_two);
  });
  return found;
}

void split_tiles(ir::Function& function) {
  if (needs_splitting(function)) Splitter(function).split_block(function.body());
}

}  // namespace tilec::passes
