// The pieces of tiles that only move elements.

#include <algorithm>
#include <span>

#include "passes/pieces/splitter.h"
#include "support/bits.h"

namespace tilec::passes {

using ir::OpKind;
using ir::Predicate;
using ir::Value;

namespace {

/// The element at the scalar `position` of each line, without the trip through shared memory that a gather makes.
Value picked_by_reduction(ir::Builder& b, const Line& line, Value position) {
  const ir::Type& type = b.type(line.pieces[0].tile);
  ir::Scalar word = ir::Scalar::I1;
  while (ir::bit_width(word) != type.bits()) word = static_cast<ir::Scalar>(static_cast<int>(word) + 1);
  ir::Shape shape = type.shape;
  shape[line.axis] = 1;
  Value all;
  for (const auto& [piece, tile] : line.pieces) {
    const Value bits = b.convert(OpKind::Bitcast, tile, word);
    const ir::Shape& own = b.type(tile).shape;
    const Value places = positions_along(b, own, line.axis);
    const Value is_wanted =
        b.compare(Predicate::Eq, places, b.broadcast(with_number(b, OpKind::Sub, position, piece.start), own));
    const Value is_valid = piece.is_padded()
                               ? b.binary(OpKind::And, is_wanted, compared(b, Predicate::Lt, places, piece.valid))
                               : is_wanted;
    const Value kept = b.select(is_valid, bits, b.constant(b.type(bits), 0));
    const Value found = b.reshape(b.combine(OpKind::Reduce, OpKind::Or, kept, {.axis = line.axis}), shape);
    all = all ? b.binary(OpKind::Or, all, found) : found;
  }
  return b.value(OpKind::Bitcast, {all}, type.with_shape(shape));
}

}  // namespace

Value Splitter::rearranged(const Op& op, Value result, const Cell& cell) {
  const ir::Type to = type_at(result, cell);
  if (op.kind == OpKind::Arange) return positions_along(b_, to.shape, 0, piece(result, cell, 0).start);
  if (op.kind == OpKind::Reshape) return reshaped(op, cell);
  if (op.kind == OpKind::Slice) return sliced(op, cell);
  if (op.kind == OpKind::Concat) return concatenated(op, cell);
  const Value source = op.operands[0];
  Cell from = cell;
  from.resize(type(source).rank());
  if (op.kind == OpKind::Join) return joined(b_, at(source, from), at(op.operands[1], from));
  if (op.kind == OpKind::Broadcast) {
    for (int axis = 0; axis < std::ssize(from); ++axis) from[axis] = type(source).shape[axis] == 1 ? 0 : cell[axis];
    return b_.broadcast(at(source, from), to.shape);
  }
  if (op.kind == OpKind::Trans) {
    for (int axis = 0; axis < std::ssize(from); ++axis) from[op.attributes.dims[axis]] = cell[axis];
    const Value moved = b_.trans(at(source, from), op.attributes.dims);
    if (pads_with_zero_.contains(at(source, from).id)) pads_with_zero_.insert(moved.id);
    return moved;
  }
  if (op.kind == OpKind::Split) return side_of(b_, at(source, from), result == op.results[0] ? 0 : 1);

  TILEC_ASSERT(op.kind == OpKind::Gather);
  const int extent = type(source).shape[op.attributes.axis];
  Value positions = at(op.operands[1], cell);
  if (!is_power_of_two(extent)) {
    positions = with_number(b_, OpKind::RemS, positions, extent);
    positions = b_.select(compared(b_, Predicate::Lt, positions, 0), with_number(b_, OpKind::Add, positions, extent),
                          positions);
  }
  return gather(b_, line(source, cell, op.attributes.axis), positions);
}

Value Splitter::sliced(const Op& op, const Cell& cell) {
  const int axis = op.attributes.axis;
  const int step = op.attributes.dims[1];
  const Line source = line(op.operands[0], cell, axis);
  Piece wanted = piece(op.result(), cell, axis);
  wanted.start = op.attributes.dims[0] + wanted.start * step;
  if (op.operands.size() == 1) return window(b_, source, wanted, step);

  const Value from_zero = b_.binary(OpKind::MaxS, at(op.operands[1], {}), b_.i32(0));
  const Value start = b_.binary(OpKind::MinS, from_zero, b_.i32(ir::last_start(function_, op)));
  if (type(op.result()).shape[axis] == 1 && !type(op.result()).pointer) return picked_by_reduction(b_, source, start);
  const ir::Shape shape = type_at(op.result(), cell).shape;
  return gather(
      b_, source,
      b_.binary(OpKind::Add, positions_along(b_, shape, axis, wanted.start, step), b_.broadcast(start, shape)));
}

Value Splitter::concatenated(const Op& op, const Cell& cell) {
  const int axis = op.attributes.axis;
  Line all{axis};
  int start = 0;
  for (const Value part : op.operands) {
    for (const HeldPiece& held : line(part, cell, axis).pieces) all.pieces.emplace_back(held).piece.start += start;
    start += type(part).shape[axis];
  }
  return window(b_, all, piece(op.result(), cell, axis));
}

/// Works on pieces of rank 3: the axes that are kept on either side, and between them those that are regrouped.
Value Splitter::reshaped(const Op& op, const Cell& cell) {
  const Value source = op.operands[0];
  const Value result = op.result();
  const ir::Shape shape = type_at(result, cell).shape;
  const AxisMatch match(type(source).shape, type(result).shape);
  Cell kept(type(source).rank());
  ir::Shape around = {1, 1, 1};
  for (const int side : {0, 2}) {
    for (const auto& [from, to] : side == 0 ? match.leading : match.trailing) {
      kept[from] = cell[to];
      around[side] *= shape[to];
    }
  }
  if (match.from.empty()) return b_.reshape(at(source, kept), shape);
  const auto flat = [&](Value tile) {
    return b_.reshape(tile, {around[0], static_cast<int>(type(tile).size()) / around[0] / around[2], around[2]});
  };
  std::vector<Cell> sources = cells(source);
  std::erase_if(sources, [&](Cell other) {
    for (const int axis : match.from) other[axis] = 0;
    return other != kept;
  });

  // A piece is one stretch of the regrouped elements if only the outermost of their axes is cut.
  const auto stretch = [&](Value value, const std::vector<int>& axes, const Cell& own) -> std::optional<Piece> {
    Piece outer = piece(value, own, axes[0]);
    for (const int axis : std::span(axes).subspan(std::min<size_t>(axes.size(), 1))) {
      const int extent = type(value).shape[axis];
      if (piece(value, own, axis).length != extent) return std::nullopt;
      outer = {outer.start * extent, outer.length * extent, outer.valid * extent};
    }
    return outer;
  };
  if (const auto wanted = stretch(result, match.to, cell); wanted && stretch(source, match.from, sources[0])) {
    Line all{1};
    for (const Cell& other : sources)
      all.pieces.push_back({*stretch(source, match.from, other), flat(at(source, other))});
    return b_.reshape(window(b_, all, *wanted), shape);
  }

  Value position = b_.constant(ir::Type::of(ir::Scalar::I32, shape), 0);
  for (const int axis : match.to) {
    position = b_.binary(OpKind::Add, with_number(b_, OpKind::Mul, position, type(result).shape[axis]),
                         positions_along(b_, shape, axis, piece(result, cell, axis).start));
  }
  position = flat(position);
  Value picked;
  for (const Cell& other : sources) {
    Value rest = position;
    Value within = b_.constant(type(position), 0);
    Value is_reached = b_.constant(type(position).with_scalar(ir::Scalar::I1), 1);
    int stride = 1;
    for (const int axis : std::vector(match.from.rbegin(), match.from.rend())) {
      const Piece& own = piece(source, other, axis);
      const Value index = with_number(b_, OpKind::RemU, rest, type(source).shape[axis]);
      rest = with_number(b_, OpKind::DivU, rest, type(source).shape[axis]);
      is_reached = b_.binary(OpKind::And, is_reached, compared(b_, Predicate::Ge, index, own.start));
      within = b_.binary(OpKind::Add, within,
                         with_number(b_, OpKind::Mul, with_number(b_, OpKind::Sub, index, own.start), stride));
      stride *= own.length;
    }
    const Value here = gather(b_, {1, {{{0, stride, stride}, flat(at(source, other))}}}, within);
    picked = picked ? b_.select(is_reached, here, picked) : here;
  }
  return b_.reshape(picked, shape);
}

}  // namespace tilec::passes
