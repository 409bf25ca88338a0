// The pieces of dots, reductions and scans, which must keep padding out of their results.

#include <algorithm>
#include <limits>

#include "passes/pieces/splitter.h"
#include "passes/rewrite.h"
#include "support/bits.h"

namespace tilec::passes {

using ir::Op;
using ir::OpKind;
using ir::Value;

namespace {

/// A tile that the combiner leaves every other unchanged by, or none.
Value neutral(ir::Builder& b, std::optional<OpKind> combiner, const ir::Type& type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const uint64_t sign = uint64_t{1} << (type.bits() - 1);
  switch (combiner.value_or(OpKind::Yield)) {
    case OpKind::Add:
    case OpKind::Or:
    case OpKind::Xor:
    case OpKind::MaxU: return b.constant(type, 0);
    case OpKind::And:
    case OpKind::MinU: return b.integer(type, -1);
    case OpKind::Mul: return b.constant(type, 1);
    case OpKind::MaxS: return b.constant(type, sign);
    case OpKind::MinS: return b.constant(type, sign - 1);
    case OpKind::FAdd: return b.real(type, -0.0);
    case OpKind::FMul: return b.real(type, 1);
    case OpKind::FMin:
    case OpKind::FMax: return b.real(type, std::numeric_limits<double>::quiet_NaN());
    case OpKind::FMinNan: return b.real(type, kInfinity);
    case OpKind::FMaxNan: return b.real(type, -kInfinity);
    default: return {};
  }
}

/// Combines two lists of tiles element by element, in this order.
ir::Values combine_pairs(ir::Builder& b, const Op& op, const ir::Values& left, const ir::Values& right) {
  if (const std::optional<OpKind> kind = ir::simple_combiner(op)) return {b.binary(*kind, left[0], right[0])};
  ir::Values pairs;
  for (size_t i = 0; i < left.size(); ++i) pairs.push_back(joined(b, left[i], right[i]));
  pairs = combine_like(b, op, OpKind::Scan, pairs, {.axis = b.type(left[0]).rank()});
  for (Value& pair : pairs) pair = side_of(b, pair, 1);
  return pairs;
}

}  // namespace

Value Splitter::zero_padded(Value value, const Cell& cell, int axis) {
  const Value tile = at(value, cell);
  if (!piece(value, cell, axis).is_padded() || pads_with_zero_.contains(tile.id)) return tile;
  return b_.select(without_padding({}, value, cell, axis), tile, b_.constant(type(tile), 0));
}

Value Splitter::multiplied(const Op& dot, const Cell& cell) {
  const int row = static_cast<int>(cell.size()) - 2;
  const int column = row + 1;
  Value sum = at(dot.operands[2], cell);
  Cell left = cell;
  Cell right = cell;
  for (int k = 0; k < count(dot.operands[0], column); ++k) {
    left[column] = right[row] = k;
    const Value a = zero_padded(dot.operands[0], left, column);
    sum = b_.value(OpKind::Dot, {a, zero_padded(dot.operands[1], right, row), sum}, type(sum), dot.attributes);
  }
  return sum;
}

Value Splitter::counted(const Op& histogram, const Cell& cell) {
  const Value values = histogram.operands[0];
  Value total;
  for (const Cell& from : cells(values)) {
    ir::Values operands = at(histogram.operands, from);
    operands[0] = with_number(b_, OpKind::Sub, operands[0], piece(histogram.result(), cell, 0).start);
    if (const Value mask = without_padding(operands.size() > 1 ? operands[1] : Value(), values, from))
      operands = {operands[0], mask};
    const Value counts = b_.value(OpKind::Histogram, operands, type_at(histogram.result(), cell));
    total = total ? b_.binary(OpKind::Add, total, counts) : counts;
  }
  return total;
}

ir::Values Splitter::combined_within(const Op& op, const Cell& cell) {
  ir::Values tiles = at(op.operands, cell);
  const bool meets_padding = op.kind == OpKind::Reduce || op.attributes.reverse;
  if (const Value inside = meets_padding ? without_padding({}, op.operands[0], cell, op.attributes.axis) : Value()) {
    if (const Value filler = neutral(b_, ir::simple_combiner(op), type(tiles[0]))) {
      tiles[0] = b_.select(inside, tiles[0], filler);
    } else {
      tiles.push_back(inside);
    }
  }
  return combine_like(b_, op, op.kind, tiles, op.attributes);
}

void Splitter::split_reduce(const Op& op, const Cell& cell) {
  const int axis = op.attributes.axis;
  Cell from = cell;
  from.insert(from.begin() + axis, 0);
  ir::Values results = combined_within(op, from);
  while (++from[axis] < count(op.operands[0], axis))
    results = combine_pairs(b_, op, results, combined_within(op, from));
  for (size_t i = 0; i < results.size(); ++i) set(op.results[i], cell, results[i]);
}

void Splitter::split_scan(const Op& op, Cell cell) {
  const int axis = op.attributes.axis;
  const int total = count(op.result(), axis);
  ir::Values carried;
  for (int done = 0; done < total; ++done) {
    cell[axis] = op.attributes.reverse ? total - 1 - done : done;
    ir::Values results = combined_within(op, cell);
    for (Value& value : carried) value = b_.broadcast(value, type(results[0]).shape);
    if (done > 0) results = combine_pairs(b_, op, carried, results);
    carried.clear();
    const Piece& own = piece(op.result(), cell, axis);
    const int last = op.attributes.reverse ? own.start : own.start + own.valid - 1;
    for (size_t i = 0; i < results.size(); ++i) {
      set(op.results[i], cell, results[i]);
      if (done + 1 < total) carried.push_back(window(b_, {axis, {{own, results[i]}}}, {last, 1, 1}));
    }
  }
}

}  // namespace tilec::passes
