// Integer arithmetic that keeps affine tiles and boxes in their symbolic form. A rule gives up, and the operation runs
// element by element, whenever an element would wrap.

#include <optional>

#include "cpu/program.h"
#include "cpu/steps.h"
#include "support/bits.h"

namespace tilec::cpu {
namespace {

using ir::OpKind;
using ir::Predicate;

/// Small enough that no sum over a tile overflows.
bool is_moderate(const Affine& value) {
  const auto within = [](int64_t number, int bits) {
    return number > -(int64_t{1} << bits) && number < int64_t{1} << bits;
  };
  return within(value.base, 61) && std::ranges::all_of(value.strides, [&](int64_t step) { return within(step, 38); });
}

/// a * a_scale + b * b_scale
std::optional<Affine> combine(const Affine& a, int64_t a_scale, const Affine& b, int64_t b_scale) {
  bool overflows = false;
  const auto term = [&](int64_t x, int64_t y) {
    overflows |= __builtin_mul_overflow(x, a_scale, &x);
    overflows |= __builtin_mul_overflow(y, b_scale, &y);
    overflows |= __builtin_add_overflow(x, y, &x);
    return x;
  };
  Affine sum{term(a.base, b.base)};
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) sum.strides[axis] = term(a.strides[axis], b.strides[axis]);
  if (overflows || !is_moderate(sum)) return std::nullopt;
  return sum;
}

bool give(Program& program, const ir::Op& op, const std::optional<Affine>& value) {
  const TileType& type = program.type(op.result());
  if (!value || type.full->is_bool()) return false;
  if (type.bytes < 8) {
    const int64_t limit = int64_t{1} << (8 * type.bytes - 1);
    if (value->lowest(type) < -limit || value->highest(type) >= limit) return false;
  }
  program[op.result()].set_affine(*value);
  return true;
}

bool give_operand(Program& program, const ir::Op& op, int index) {
  program[op.result()] = program[op.operands[index]];
  return true;
}

/// Adapts a rule that needs both operands to be affine or uniform.
template <bool (*kRule)(Program&, const ir::Op&, const Tile&, const Tile&)>
bool on_linear(Program& program, const ir::Op& op) {
  const Tile& a = program[op.operands[0]];
  const Tile& b = program[op.operands[1]];
  return a.is_linear() && b.is_linear() && kRule(program, op, a, b);
}

bool add(Program& program, const ir::Op& op, const Tile& a, const Tile& b) {
  int64_t scale = op.kind == OpKind::Sub ? -1 : 1;
  if (op.kind == OpKind::AddPtr) scale = ir::byte_width(program.type(op.result()).full->scalar);
  return give(program, op, combine(a.affine, 1, b.affine, scale));
}

bool multiply(Program& program, const ir::Op& op, const Tile& a, const Tile& b) {
  if (a.is_uniform()) return give(program, op, combine(b.affine, a.scalar(), {}, 0));
  return b.is_uniform() && give(program, op, combine(a.affine, b.scalar(), {}, 0));
}

bool shift_left(Program& program, const ir::Op& op, const Tile& a, const Tile& b) {
  if (!b.is_uniform() || b.scalar() < 0 || b.scalar() >= 62) return false;
  return give(program, op, combine(a.affine, int64_t{1} << b.scalar(), {}, 0));
}

/// Applies when every element has the same quotient, as in the usual `offsets % n`.
bool divide(Program& program, const ir::Op& op, const Tile& a, const Tile& b) {
  if (!b.is_uniform() || b.scalar() <= 0) return false;
  const TileType& type = program.type(op.result());
  const int64_t lowest = a.affine.lowest(type);
  const int64_t quotient = lowest / b.scalar();
  if (lowest < 0 || quotient != a.affine.highest(type) / b.scalar()) return false;
  if (op.kind == OpKind::DivS || op.kind == OpKind::DivU) return give(program, op, Affine{quotient});
  return give(program, op, combine(a.affine, 1, b.affine, -quotient));
}

bool extremum(Program& program, const ir::Op& op, const Tile& a, const Tile& b) {
  const TileType& type = program.type(op.result());
  const int lesser = op.kind == OpKind::MinS ? 0 : 1;
  if (a.affine.highest(type) <= b.affine.lowest(type)) return give_operand(program, op, lesser);
  return b.affine.highest(type) <= a.affine.lowest(type) && give_operand(program, op, 1 - lesser);
}

/// Gives the mask `value < 0` if it is uniform or a box.
bool give_negative(Tile& result, const Affine& value, const TileType& type) {
  if (value.highest(type) < 0 || value.lowest(type) >= 0) {
    result.set_uniform(value.base < 0 ? 1 : 0, 1);
    return true;
  }
  if (std::ranges::count(value.strides, 0) != kMaxSymbolicRank - 1) return false;
  Box box = whole_box(type);
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) {
    const int64_t stride = value.strides[axis];
    if (stride > 0) box.end[axis] = static_cast<int>(ceil_div(-value.base, stride));
    if (stride < 0) box.begin[axis] = static_cast<int>(value.base / -stride + 1);
  }
  result.set_box(box, type);
  return true;
}

bool compare(Program& program, const ir::Op& op, const Tile& a, const Tile& b) {
  const TileType& type = program.type(op.result());
  Tile& result = program[op.result()];
  Predicate predicate = op.attributes.predicate;
  if (predicate >= Predicate::LtU) {
    if (a.affine.lowest(type) < 0 || b.affine.lowest(type) < 0) return false;
    constexpr Predicate kSigned[] = {Predicate::Lt, Predicate::Le, Predicate::Gt, Predicate::Ge};
    predicate = kSigned[static_cast<int>(predicate) - static_cast<int>(Predicate::LtU)];
  }
  const int64_t sign = predicate == Predicate::Gt || predicate == Predicate::Ge ? -1 : 1;
  std::optional<Affine> difference = combine(a.affine, sign, b.affine, -sign);
  if (!difference) return false;
  if (predicate == Predicate::Eq || predicate == Predicate::Ne) {
    if (difference->lowest(type) <= 0 && difference->highest(type) >= 0) return false;
    result.set_uniform(predicate == Predicate::Ne ? 1 : 0, 1);
    return true;
  }
  if (predicate == Predicate::Le || predicate == Predicate::Ge) --difference->base;
  return give_negative(result, *difference, type);
}

bool resize(Program& program, const ir::Op& op) {
  const Tile& source = program[op.operands[0]];
  if (source.form != Form::Affine) return false;
  if (op.kind == OpKind::ExtU && source.affine.lowest(program.type(op.operands[0])) < 0) return false;
  return give(program, op, source.affine);
}

bool combine_masks(Program& program, const ir::Op& op) {
  const TileType& type = program.type(op.result());
  if (!type.full->is_bool()) return false;
  const Tile& a = program[op.operands[0]];
  const Tile& b = program[op.operands[1]];
  const int64_t identity = op.kind == OpKind::And ? 1 : 0;
  if (a.is_uniform()) return give_operand(program, op, a.scalar() == identity ? 1 : 0);
  if (b.is_uniform()) return give_operand(program, op, b.scalar() == identity ? 0 : 1);
  if (op.kind != OpKind::And || a.form != Form::Box || b.form != Form::Box) return false;
  Box both;
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) {
    both.begin[axis] = std::max(a.box.begin[axis], b.box.begin[axis]);
    both.end[axis] = std::min(a.box.end[axis], b.box.end[axis]);
  }
  program[op.result()].set_box(both, type);
  return true;
}

bool select(Program& program, const ir::Op& op) {
  const Tile& condition = program[op.operands[0]];
  return condition.is_uniform() && give_operand(program, op, condition.scalar() != 0 ? 1 : 2);
}

}  // namespace

SymbolicRule symbolic_rule(OpKind kind) {
  switch (kind) {
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::AddPtr: return on_linear<add>;
    case OpKind::Mul: return on_linear<multiply>;
    case OpKind::Shl: return on_linear<shift_left>;
    case OpKind::DivS:
    case OpKind::DivU:
    case OpKind::RemS:
    case OpKind::RemU: return on_linear<divide>;
    case OpKind::MinS:
    case OpKind::MaxS: return on_linear<extremum>;
    case OpKind::CmpI: return on_linear<compare>;
    case OpKind::Trunc:
    case OpKind::ExtS:
    case OpKind::ExtU: return resize;
    case OpKind::And:
    case OpKind::Or: return combine_masks;
    case OpKind::Select: return select;
    default: return nullptr;
  }
}

}  // namespace tilec::cpu
