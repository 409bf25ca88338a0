#include <algorithm>
#include <limits>

#include "analysis/uses.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Precision;
using ir::Scalar;
using ir::Value;

void fuse_accumulators(ir::Function& function) {
  const analysis::Uses uses(function);
  ir::walk(function.body(), [&](Op& add) {
    if (add.kind != OpKind::FAdd && add.kind != OpKind::Add) return;
    for (const size_t side : {1, 0}) {
      const Op* dot = function.defined_by(add.operands[side], OpKind::Dot);
      if (dot == nullptr || uses.only(dot->result()) == nullptr || uses.parent(*dot) != uses.parent(add)) continue;
      // Adding outside the dot is how kernels keep fp8 sums from losing bits in the multiplier's accumulator.
      if (function.constant_bits(dot->operands[2]) != 0U || ir::is_fp8(function.type(dot->operands[0]).scalar))
        continue;
      const Value initial = add.operands[1 - side];
      add.operands = dot->operands;
      add.operands[2] = initial;
      add.kind = OpKind::Dot;
      add.attributes = dot->attributes;
      add.location = dot->location;
      return;
    }
  });
}

/// `count` tiles of decreasing size that sum to nearly `value`, each exact in tf32 or in bf16.
ir::Values split(ir::Builder& b, Value value, Precision precision, int count) {
  ir::Values parts;
  for (int i = 0; i < count; ++i) {
    Value exact;
    if (precision == Precision::Tf32x3) {
      const Value bits = b.convert(OpKind::Bitcast, value, Scalar::I32);
      const Value rounded = b.binary(OpKind::Add, bits, b.constant(b.type(bits), 0x1000));
      const Value nearest =
          b.convert(OpKind::Bitcast, b.binary(OpKind::And, rounded, b.constant(b.type(bits), ~0x1FFFU)), Scalar::F32);
      // Rounding would carry a NaN's payload, or the largest numbers, into something else.
      const Value ordinary = b.compare(ir::Predicate::Lt, b.unary(OpKind::FAbs, value), b.real(b.type(value), 0x1p127));
      exact = parts.emplace_back(i + 1 == count ? value : b.select(ordinary, nearest, value));
    } else {
      exact = b.convert(OpKind::FConvert, parts.emplace_back(b.convert(OpKind::FConvert, value, Scalar::BF16)),
                        Scalar::F32);
    }
    value = b.binary(OpKind::FSub, value, exact);
  }
  return parts;
}

/// Sums the products of the operands' parts, smallest first.
Value split_product(ir::Builder& b, const Op& dot) {
  const Precision precision = dot.attributes.precision;
  const int count = precision == Precision::Bf16x6 ? 3 : 2;
  const ir::Values left = split(b, dot.operands[0], precision, count);
  const ir::Values right = split(b, dot.operands[1], precision, count);
  const ir::Type& type = b.type(dot.result());
  const auto multiply = [&](int i, int j, Value sum) {
    return b.value(OpKind::Dot, {left[i], right[j], sum}, type, {.precision = Precision::Tf32});
  };
  const Value zero = b.constant(type, 0);
  Value sum = zero;
  for (int order = count - 1; order > 0; --order) {
    for (int i = 0; i <= order; ++i) sum = multiply(i, order - i, sum);
  }
  // An infinite operand leaves NaN in its remainder, and the leading product alone has the right answer.
  sum = b.select(b.compare(ir::Predicate::Eq, sum, sum), sum, zero);
  return b.binary(OpKind::FAdd, multiply(0, 0, sum), dot.operands[2]);
}

}  // namespace

bool choose_scaled_form(ir::Function& function, bool keeps_scales) {
  bool has_any = false;
  ir::walk(function.body(), [&](Op& op) {
    if (op.kind != OpKind::Dot || op.operands.size() != 7) return;
    const ir::Values all = op.operands;
    op.operands =
        keeps_scales ? ir::Values{all[3], all[4], all[2], all[5], all[6]} : ir::Values{all[0], all[1], all[2]};
    has_any = true;
  });
  return has_any && keeps_scales;
}

void expand_dots(ir::Function& function, bool has_fp8) {
  fuse_accumulators(function);
  rewrite_ops(function, [&](ir::Builder& b, Op& op) {
    if (op.kind != OpKind::Dot) return true;
    const Scalar operand = b.type(op.operands[0]).scalar;
    if (operand == Scalar::F32 && op.attributes.precision > Precision::Tf32) {
      take_over(function, split_product(b, op), op.result());
      return false;
    }
    if (ir::is_fp8(operand) && !has_fp8) {
      for (const size_t side : {0, 1}) op.operands[side] = b.convert(OpKind::FConvert, op.operands[side], Scalar::F16);
    }
    if (b.type(op.result()).scalar != Scalar::F16) return true;
    const Value initial = b.convert(OpKind::FConvert, op.operands[2], Scalar::F32);
    const Value sum = b.value(OpKind::Dot, {op.operands[0], op.operands[1], initial}, b.type(initial), op.attributes);
    take_over(function, b.convert(OpKind::FConvert, sum, Scalar::F16), op.result());
    return false;
  });
}

}  // namespace tilec::passes
