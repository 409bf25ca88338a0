#include "passes/pieces/windows.h"

#include <algorithm>
#include <numeric>

#include "passes/rewrite.h"
#include "support/bits.h"

namespace tilec::passes {
namespace {

using ir::OpKind;
using ir::Value;

/// Halves `axis` by fixing the highest or the lowest bit of its index.
Value fix_bit(ir::Builder& b, Value tile, int axis, bool is_highest, int side) {
  ir::Shape shape = b.type(tile).shape;
  shape[axis] /= 2;
  const int place = is_highest ? axis : axis + 1;
  std::vector<int> order(shape.size() + 1);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + place, order.begin() + place + 1, order.end());
  shape.insert(shape.begin() + place, 2);
  return side_of(b, b.trans(b.reshape(tile, shape), order), side);
}

Value concatenated(ir::Builder& b, Value first, Value second, int axis) {
  ir::Shape shape = b.type(first).shape;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  order.insert(order.begin() + axis, static_cast<int>(shape.size()));
  shape[axis] *= 2;
  return b.reshape(b.trans(joined(b, first, second), order), shape);
}

/// The window, if it lies in one piece and fixes bits of its index. Otherwise none.
Value aligned_window(ir::Builder& b, const HeldPiece& held, int axis, Piece wanted, int step) {
  const int offset = wanted.start - held.piece.start;
  const int64_t span = int64_t{wanted.length} * step;
  if (!is_power_of_two(step) || span > held.piece.length || (offset & (span - step)) != 0) return {};
  Value tile = held.tile;
  for (int bit = held.piece.length / 2; bit >= span; bit /= 2) tile = fix_bit(b, tile, axis, true, offset / bit % 2);
  for (int bit = 1; bit < step; bit *= 2) tile = fix_bit(b, tile, axis, false, offset / bit % 2);
  return tile;
}

}  // namespace

Value joined(ir::Builder& b, Value first, Value second) {
  ir::Type type = b.type(first);
  type.shape.push_back(2);
  return b.value(OpKind::Join, {first, second}, type);
}

Value side_of(ir::Builder& b, Value pairs, int side) {
  ir::Type half = b.type(pairs);
  half.shape.pop_back();
  return b.op(OpKind::Split, {pairs}, {half, half})->results[side];
}

Value with_number(ir::Builder& b, OpKind kind, Value tile, int number) {
  const int neutral = kind == OpKind::Add || kind == OpKind::Sub ? 0 : 1;
  if (number == neutral && kind != OpKind::RemU) return tile;
  return b.binary(kind, tile, b.integer(b.type(tile), number));
}

Value compared(ir::Builder& b, ir::Predicate predicate, Value tile, int number) {
  return b.compare(predicate, tile, b.integer(b.type(tile), number));
}

Value positions_along(ir::Builder& b, const ir::Shape& shape, int axis, int start, int step) {
  const Value steps = with_number(b, OpKind::Mul, b.arange(shape[axis]), step);
  return b.along_axis(with_number(b, OpKind::Add, steps, start), axis, shape);
}

Value gather(ir::Builder& b, const Line& line, Value positions) {
  Value result;
  for (const auto& [piece, tile] : line.pieces) {
    const Value picked = b.value(OpKind::Gather, {tile, with_number(b, OpKind::Sub, positions, piece.start)},
                                 b.type(tile).with_shape(b.type(positions).shape), {.axis = line.axis});
    result = result ? b.select(compared(b, ir::Predicate::Ge, positions, piece.start), picked, result) : picked;
  }
  return result;
}

Value window(ir::Builder& b, const Line& line, Piece wanted, int step) {
  if (wanted.valid == 1) step = 1;
  const int last = wanted.start + (wanted.valid - 1) * step;
  Line touched = line;
  std::erase_if(touched.pieces, [&](const HeldPiece& held) {
    return held.piece.start > std::max(wanted.start, last) ||
           held.piece.start + held.piece.valid <= std::min(wanted.start, last);
  });
  const HeldPiece& first = touched.pieces[0];
  ir::Shape shape = b.type(first.tile).shape;
  shape[line.axis] = wanted.length;
  if (touched.pieces.size() == 1) {
    if (is_uniform(b.function(), first.tile)) return b.broadcast(uniform_scalar(b, first.tile), shape);
    if (const Value tile = aligned_window(b, first, line.axis, wanted, step)) return tile;
  }

  const int half = wanted.length / 2;
  const auto starts_an_eighth = [&](const HeldPiece& held) {
    return (held.piece.start - wanted.start) / step % std::max(wanted.length / 8, 1) == 0;
  };
  const bool divides = step > 0 && touched.pieces.size() > 1 &&
                       std::all_of(touched.pieces.begin() + 1, touched.pieces.end(), starts_an_eighth);
  if (wanted.valid > half && !divides)
    return gather(b, touched, positions_along(b, shape, line.axis, wanted.start, step));
  const Value lower = window(b, touched, {wanted.start, half, std::min(wanted.valid, half)}, step);
  if (wanted.valid <= half) return concatenated(b, lower, lower, line.axis);
  return concatenated(b, lower, window(b, touched, {wanted.start + half * step, half, wanted.valid - half}, step),
                      line.axis);
}

}  // namespace tilec::passes
