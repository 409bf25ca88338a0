#pragma once

// Picking elements along one axis of tiles whose extents are powers of two.

#include "ir/builder.h"
#include "passes/pieces/cuts.h"

namespace tilec::passes {

struct HeldPiece {
  Piece piece;
  ir::Value tile;
};

/// The pieces along one axis, in order. Their tiles agree on every other.
struct Line {
  int axis;
  std::vector<HeldPiece> pieces;
};

/// The elements at `wanted.start`, and every `step` from there, in a tile of `wanted.length`. Where that only fixes or
/// adds bits of the index it is made of splits and joins, which are free within a thread.
ir::Value window(ir::Builder& b, const Line& line, Piece wanted, int step = 1);

/// The elements at `positions`, which has the shape of the result. One outside the line gives any of them.
ir::Value gather(ir::Builder& b, const Line& line, ir::Value positions);

/// `start`, `start + step` and so on along `axis` of `shape`.
ir::Value positions_along(ir::Builder& b, const ir::Shape& shape, int axis, int start = 0, int step = 1);

/// An operation of an i32 tile and a number.
ir::Value with_number(ir::Builder& b, ir::OpKind kind, ir::Value tile, int number);
ir::Value compared(ir::Builder& b, ir::Predicate predicate, ir::Value tile, int number);

/// Stacks two values along a new last axis, and picks one side of such an axis.
ir::Value joined(ir::Builder& b, ir::Value first, ir::Value second);
ir::Value side_of(ir::Builder& b, ir::Value pairs, int side);

}  // namespace tilec::passes
