#include <algorithm>
#include <limits>

#include "analysis/facts.h"
#include "ir/view_access.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Scalar;
using ir::Value;

class ViewExpander {
 public:
  ViewExpander(ir::Builder& builder, const analysis::FactTable& facts, const Op& op)
      : b_(builder), facts_(facts), op_(op), view_(op), block_(builder.type(view_.block)) {}

  void expand() {
    const Value pointers = build_pointers();
    Value mask = b_.constant(block_.with_scalar(Scalar::I1), 1);
    for (const int axis : op_.attributes.dims)
      mask = b_.binary(OpKind::And, mask, b_.along_axis(in_bounds(axis), axis, block_.shape));

    const ir::Attributes& from = op_.attributes;
    const ir::Attributes attributes{.atomic = from.atomic, .cache = from.cache, .eviction = from.eviction};
    if (op_.kind == OpKind::ViewLoad) {
      const bool nan = from.padding == ir::Padding::Nan && block_.is_float();
      const Value other = nan ? b_.real(block_, std::numeric_limits<double>::quiet_NaN()) : b_.constant(block_, 0);
      take_over(b_.function(), b_.value(OpKind::Load, {pointers, mask, other}, block_, attributes), op_.result());
    } else if (op_.kind == OpKind::ViewStore) {
      b_.op(OpKind::Store, {pointers, view_.block, mask}, {}, attributes);
    } else {
      b_.value(OpKind::Atomic, {pointers, view_.block, mask}, block_, attributes);
    }
  }

 private:
  Value wide(Value index) { return b_.resize_signed(index, Scalar::I64); }
  Value spread(Value scalar, int axis) { return b_.broadcast(scalar, {block_.shape[axis]}); }
  bool is_gathered(int axis) const { return b_.type(view_.offsets[axis]).is_tile(); }

  /// The i32 that an extent was widened from, or none.
  Value as_i32(Value extent) {
    if (const auto number = b_.function().constant_int(extent); number && *number == static_cast<int32_t>(*number))
      return b_.i32(static_cast<int32_t>(*number));
    const Op* widening = b_.function().defined_by(extent, OpKind::ExtS);
    return widening != nullptr && b_.type(widening->operands[0]).bits() == 32 ? widening->operands[0] : Value{};
  }

  /// Passes on what a descriptor promises about its base or an outer stride.
  Value promised_multiple(Value value, int multiple) {
    if (!op_.attributes.is_descriptor) return value;
    return b_.value(OpKind::Hint, {value}, b_.type(value),
                    {.dims = {multiple}, .hint = ir::HintKind::MultipleOf, .is_descriptor = true});
  }

  /// A scalar corner plus a tile that does not depend on the offsets, so that it is invariant in loops.
  Value build_pointers() {
    Value corner = promised_multiple(view_.base, 16);
    Value within = b_.constant(block_.with_scalar(Scalar::I64), 0);
    for (int axis = 0; axis < view_.rank(); ++axis) {
      const bool is_last = axis + 1 == view_.rank();
      const Value stride = is_last ? view_.strides[axis] : promised_multiple(view_.strides[axis], 16 / block_.bytes());
      if (!is_gathered(axis))
        corner = b_.binary(OpKind::AddPtr, corner, b_.binary(OpKind::Mul, wide(view_.offsets[axis]), stride));
      const Value index = is_gathered(axis) ? view_.offsets[axis] : b_.arange(block_.shape[axis]);
      const Value steps = b_.binary(OpKind::Mul, wide(index), spread(stride, axis));
      within = b_.binary(OpKind::Add, within, b_.along_axis(steps, axis, block_.shape));
    }
    return b_.binary(OpKind::AddPtr, b_.broadcast(corner, block_.shape), within);
  }

  Value in_bounds(int axis) {
    const Value offset = wide(view_.offsets[axis]);
    const Value extent = view_.extents[axis];
    if (is_gathered(axis)) return b_.compare(Predicate::LtU, offset, spread(extent, axis));
    if (const Value narrow = as_i32(extent); narrow && b_.type(view_.offsets[axis]).bits() == 32) {
      // Read as unsigned, a negative index is past any extent.
      const Value index = b_.binary(OpKind::Add, spread(view_.offsets[axis], axis), b_.arange(block_.shape[axis]));
      return b_.compare(Predicate::LtU, index, spread(b_.binary(OpKind::MaxS, narrow, b_.i32(0)), axis));
    }
    // Bounds are clamped to the block once, so that each element needs only a 32-bit comparison.
    const auto clamped = [&](Value bound) {
      const Value low = b_.binary(OpKind::MaxS, bound, b_.i64(0));
      return spread(b_.resize_signed(b_.binary(OpKind::MinS, low, b_.i64(block_.shape[axis])), Scalar::I32), axis);
    };
    const Value index = b_.arange(block_.shape[axis]);
    const Value below_end = b_.compare(Predicate::Lt, index, clamped(b_.binary(OpKind::Sub, extent, offset)));
    if (facts_[view_.offsets[axis]].range.is_non_negative()) return below_end;
    const Value first = clamped(b_.binary(OpKind::Sub, b_.i64(0), offset));
    return b_.binary(OpKind::And, below_end, b_.compare(Predicate::Ge, index, first));
  }

  ir::Builder& b_;
  const analysis::FactTable& facts_;
  const Op& op_;
  ir::ViewAccess view_;
  const ir::Type& block_;
};

}  // namespace

void expand_views(ir::Function& function, const std::function<bool(const Op&)>& keep) {
  const analysis::FactTable facts(function);
  rewrite_ops(function, [&](ir::Builder& builder, const Op& op) {
    if (!ir::is_view_access(op.kind) || keep(op)) return true;
    ViewExpander(builder, facts, op).expand();
    return false;
  });
}

}  // namespace tilec::passes
