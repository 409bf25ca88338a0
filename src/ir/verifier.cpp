#include "ir/verifier.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/function.h"
#include "ir/view_access.h"
#include "support/bits.h"

namespace tilec::ir {
namespace {

/// The type rules that ops.def names. Each says whether one operation is well typed.
class TypeRules {
 public:
  TypeRules(const Function& function, const Op& op) : function_(function), op_(op) {}

  bool hold() const {
    switch (op_.kind) {
// clang-format off
#define TILEC_OP(name, spelling, operands, rule, traits) case OpKind::name: return rule();
#include "ir/ops.def"
      // clang-format on
    }
    return false;
  }

 private:
  using Types = std::vector<Type>;

  const Type& in(size_t index) const { return function_.type(op_.operands[index]); }
  const Type& out() const { return function_.type(op_.result()); }
  size_t count() const { return op_.operands.size(); }

  Types types(std::span<const Value> values) const {
    Types result;
    for (const Value value : values) result.push_back(function_.type(value));
    return result;
  }
  bool gives(const Type& type) const { return any_result() && out() == type; }
  bool is_mask(size_t index) const { return index >= count() || in(index) == in(0).with_scalar(Scalar::I1); }
  bool has_axis() const { return op_.attributes.axis >= 0 && op_.attributes.axis < in(0).rank(); }
  bool has_region(size_t index, const Types& arguments, const Types& yielded) const {
    if (index >= op_.regions.size()) return false;
    const Block& block = op_.regions[index];
    return !block.ops.empty() && block.ops.back()->kind == OpKind::Yield && types(block.arguments) == arguments &&
           types(block.yielded()) == yielded;
  }
  static bool is_wide_float(const Type& type) { return type.is_float() && type.bits() >= 32; }
  static bool is_offset(const Type& type) { return type.is_integer() && type.bits() >= 32; }

  bool no_results() const { return op_.results.empty(); }
  bool any_result() const { return op_.results.size() == 1; }
  bool any_results() const { return !op_.results.empty(); }
  bool arange_type() const { return any_result() && out().rank() == 1 && out().element() == Type::of(Scalar::I32); }
  bool grid_type() const { return gives(Type::of(Scalar::I32)) && op_.attributes.axis >= 0 && op_.attributes.axis < 3; }

  bool same_type() const {
    return any_result() && std::ranges::all_of(op_.operands, [&](Value v) { return function_.type(v) == out(); });
  }
  bool same_int_type() const { return same_type() && out().is_integer(); }
  bool same_float_type() const { return same_type() && out().is_float() && !is_fp8(out().scalar); }
  bool wide_float_type() const { return same_type() && is_wide_float(out()); }
  bool compare_type() const {
    const bool floats = in(0).is_float() && !is_fp8(in(0).scalar) && op_.attributes.predicate <= Predicate::Ge;
    return in(0) == in(1) && gives(in(0).with_scalar(Scalar::I1)) &&
           (op_.kind == OpKind::CmpF ? floats : !in(0).is_float());
  }

  bool int_to_int() const { return any_result() && in(0).is_integer() && out().is_integer(); }
  bool narrowing_type() const { return int_to_int() && out().bits() < in(0).bits(); }
  bool widening_type() const { return int_to_int() && out().bits() > in(0).bits(); }
  bool float_to_float() const { return any_result() && in(0).is_float() && out().is_float() && in(0) != out(); }
  bool float_to_int() const { return any_result() && is_wide_float(in(0)) && out().is_integer() && out().bits() >= 8; }
  bool int_to_float() const { return any_result() && in(0).is_integer() && is_wide_float(out()); }
  bool same_width() const { return any_result() && in(0).bits() == out().bits(); }
  bool select_type() const { return in(0).is_bool() && in(1) == in(2) && gives(in(1)); }
  bool add_ptr_type() const { return in(0).pointer && is_offset(in(1)) && gives(in(0)); }

  bool hint_type() const {
    if (op_.attributes.hint != HintKind::Im2col) return count() == 1 && same_type();
    const size_t spatial = op_.attributes.dims.size() / 4;
    Types expected = {in(0), in(0).element()};
    expected.insert(expected.end(), 2 * (spatial + 2), Type::of(Scalar::I64));
    expected.insert(expected.end(), 2 + spatial, Type::of(Scalar::I32));
    return in(0).pointer && in(0).rank() == 2 && gives(in(0)) && types(op_.operands) == expected;
  }

  bool keeps_element() const { return any_result() && in(0).element() == out().element(); }
  bool broadcast_type() const {
    const auto spreads = [](int from, int to) { return from == to || from == 1; };
    return keeps_element() && (!in(0).is_tile() || std::ranges::equal(in(0).shape, out().shape, spreads));
  }
  bool reshape_type() const { return keeps_element() && in(0).size() == out().size(); }
  bool trans_type() const {
    Shape shape;
    for (int axis = 0; axis < in(0).rank(); ++axis) {
      if (std::ranges::count(op_.attributes.dims, axis) != 1) return false;
    }
    if (op_.attributes.dims.size() != in(0).shape.size()) return false;
    for (const int axis : op_.attributes.dims) shape.push_back(in(0).shape[axis]);
    return gives(in(0).with_shape(shape));
  }
  static Type joined(Type half) {
    half.shape.push_back(2);
    return half;
  }
  bool join_type() const { return in(0) == in(1) && gives(joined(in(0))); }
  bool split_type() const { return any_results() && types(op_.results) == Types(2, out()) && in(0) == joined(out()); }
  /// Whether an operand is the result in all but its extent along the axis.
  bool is_part(size_t index) const {
    Type part = in(index);
    if (!any_result() || !has_axis() || part.rank() != out().rank()) return false;
    part.shape[op_.attributes.axis] = out().shape[op_.attributes.axis];
    return gives(part);
  }
  bool slice_type() const {
    const std::vector<int>& dims = op_.attributes.dims;
    if (!is_part(0) || dims.size() != 2 || (count() > 1 && !is_word(1))) return false;
    const int64_t last = dims[0] + int64_t{dims[1]} * (out().shape[op_.attributes.axis] - 1);
    return std::min<int64_t>(dims[0], last) >= 0 && std::max<int64_t>(dims[0], last) < in(0).shape[op_.attributes.axis];
  }
  bool concat_type() const {
    int extent = 0;
    for (size_t index = 0; index < count(); ++index) {
      if (!is_part(index)) return false;
      extent += in(index).shape[op_.attributes.axis];
    }
    return extent == out().shape[op_.attributes.axis];
  }
  bool gather_type() const {
    if (!has_axis() || in(1).rank() != in(0).rank()) return false;
    Shape shape = in(0).shape;
    shape[op_.attributes.axis] = in(1).shape[op_.attributes.axis];
    return in(1) == Type::of(Scalar::I32, shape) && gives(in(0).with_shape(shape));
  }
  bool histogram_type() const { return arange_type() && in(0).element() == Type::of(Scalar::I32) && is_mask(1); }

  bool combines_into(const Shape& shape) const {
    Types scalars;
    Types results;
    for (const Type& tile : types(op_.operands)) {
      if (tile.shape != in(0).shape) return false;
      scalars.push_back(tile.element());
      results.push_back(tile.with_shape(shape));
    }
    Types both = scalars;
    both.insert(both.end(), scalars.begin(), scalars.end());
    return has_region(0, both, scalars) && types(op_.results) == results;
  }
  bool reduce_type() const {
    if (!has_axis()) return false;
    Shape shape = in(0).shape;
    shape.erase(shape.begin() + op_.attributes.axis);
    return combines_into(shape);
  }
  bool scan_type() const { return has_axis() && combines_into(in(0).shape); }
  bool dot_type() const {
    const int rank = in(2).rank();
    if (rank < 2 || in(0).rank() != rank || !gives(in(2))) return false;
    Shape left = out().shape;
    Shape right = out().shape;
    left[rank - 1] = right[rank - 2] = in(0).shape.back();
    const Scalar operand = in(0).scalar;
    const Scalar sum = out().scalar;
    const bool mixed_fp8 = is_fp8(operand) && is_fp8(in(1).scalar);
    if (in(0).shape != left || in(1).shape != right || (operand != in(1).scalar && !mixed_fp8)) return false;
    if (count() > 3) return count() % 2 == 1 && sum == Scalar::F32 && are_scales(count() - 2);
    if (is_integer(operand)) return operand == Scalar::I8 && sum == Scalar::I32;
    if (operand == Scalar::F64) return sum == Scalar::F64;
    return sum == Scalar::F32 || (sum == Scalar::F16 && (mixed_fp8 || operand == Scalar::F16));
  }

  bool are_scales(size_t first) const {
    return out().rank() == 2 && in(first).rank() == 2 && in(first).shape[0] == out().shape[0] &&
           in(first + 1) == Type{in(first).scalar, false, {out().shape[1], in(first).shape[1]}};
  }

  bool load_type() const {
    return in(0).pointer && gives(in(0).pointee()) && is_mask(1) && (count() < 3 || in(2) == out());
  }
  bool writes_pointee() const { return in(0).pointer && in(1) == in(0).pointee(); }
  bool store_type() const { return writes_pointee() && is_mask(2) && no_results(); }
  bool atomic_type() const {
    return writes_pointee() && is_mask(2) && gives(in(1)) &&
           out().bits() >= (op_.attributes.atomic >= AtomicKind::Load ? 8 : 16);
  }
  bool cas_type() const { return writes_pointee() && in(2) == in(1) && gives(in(1)) && out().bits() >= 16; }

  bool is_view(const ViewAccess& view) const {
    const Types indices(view.rank(), Type::of(Scalar::I64));
    return in(0).pointer && !in(0).is_tile() && types(view.extents) == indices && types(view.strides) == indices;
  }
  bool check_descriptor_type() const {
    const ViewAccess view(op_);
    return no_results() && is_view(view) && op_.attributes.dims.size() == view.extents.size();
  }
  bool view_access_type() const {
    if (op_.results.size() != (op_.kind == OpKind::ViewLoad ? 1U : 0U)) return false;
    const ViewAccess view(op_);
    const Type& block = function_.type(view.block);
    if (!is_view(view) || block.rank() != view.rank() || block.element() != in(0).pointee()) return false;
    Types offsets = types(view.offsets);
    if (view.rank() == 2 && offsets[0] == Type::of(Scalar::I32, {block.shape[0]})) offsets.erase(offsets.begin());
    return std::ranges::all_of(offsets, [](const Type& offset) { return is_offset(offset) && !offset.is_tile(); });
  }

  bool is_word(size_t index) const { return in(index) == Type::of(Scalar::I32); }
  bool shared_array_type() const { return any_result() && out().pointer && op_.attributes.dims.size() == 1; }
  bool shuffle_type() const { return gives(in(0)) && is_word(1) && is_word(2); }
  bool vote_type() const {
    return in(0).is_bool() && is_word(1) && gives(op_.attributes.text == "ballot" ? in(1) : in(0));
  }
  bool members_type() const { return is_word(0) && no_results(); }
  bool all_reduce_type() const {
    return gives(in(0)) && in(0).bits() >= 32 && has_region(0, {out(), out()}, {out()}) &&
           op_.attributes.dims.size() == 4 &&
           (count() == 1 || function_.defined_by(op_.operands[1], OpKind::SharedArray) != nullptr);
  }

  bool condition_type() const { return in(0).is_bool() && no_results(); }
  bool if_type() const {
    const Types results = types(op_.results);
    return in(0) == Type::of(Scalar::I1) && has_region(0, {}, results) && has_region(1, {}, results);
  }
  bool for_type() const {
    const Types carried = types(op_.results);
    Types arguments = carried;
    arguments.insert(arguments.begin(), in(0));
    return is_offset(in(0)) && !in(0).is_tile() && in(1) == in(0) && in(2) == in(0) &&
           types(std::span(op_.operands).subspan(3)) == carried && has_region(0, arguments, carried);
  }
  bool while_type() const {
    const Types carried = types(op_.results);
    return types(op_.operands) == carried && has_region(0, carried, {Type::of(Scalar::I1)}) &&
           has_region(1, carried, carried);
  }

  const Function& function_;
  const Op& op_;
};

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), visible_(function.value_count()) {}

  void check_block(const Block& block) {
    for (const Value argument : block.arguments) visible_[argument.id] = true;
    for (const Op* op : block.ops) {
      require(op->kind != OpKind::Yield || (op == block.ops.back() && &block != &function_.body()), *op,
              "is not at the end of a region");
      check_op(*op);
    }
    for (const Value argument : block.arguments) visible_[argument.id] = false;
    for (const Op* op : block.ops) {
      for (const Value result : op->results) visible_[result.id] = false;
    }
  }

 private:
  void check_op(const Op& op) {
    const auto count = static_cast<int>(op.operands.size());
    require(count >= info(op.kind).min_operands && count <= info(op.kind).max_operands, op,
            "has a wrong operand count");
    for (const Value operand : op.operands) {
      require(operand && visible_[operand.id], op, "uses a value that is not defined here");
    }
    for (const Block& region : op.regions) check_block(region);
    require(TypeRules(function_, op).hold(), op, "breaks its type rule");
    require(function_.is_thread_level() || !op.is(ThreadLevel), op, "is not in a thread-level kernel");
    if (op.is(Elementwise) && op.kind != OpKind::Hint) {
      const Shape& shape = function_.type(op.result()).shape;
      const auto fits = [&](Value value) { return function_.type(value).shape == shape; };
      require(std::ranges::all_of(op.operands, fits) && std::ranges::all_of(op.results, fits), op, "mixes shapes");
    }
    if (op.kind == OpKind::Constant) {
      require((op.attributes.bits & ~low_bits(function_.type(op.result()).bits())) == 0, op, "has bits past its width");
    }
    for (const Value result : op.results) {
      require(function_.definition(result) == &op && !visible_[result.id], op, "redefines a value");
      visible_[result.id] = true;
    }
  }

  void require(bool condition, const Op& op, std::string_view fault) const {
    if (condition) return;
    const auto list = [&](const Values& values) {
      std::string text;
      for (const Value value : values)
        text += (text.empty() ? "" : ", ") + (value ? function_.type(value).to_string() : "?");
      return text;
    };
    throw InternalError(fmt::format("{}: this is a bug in tilec; please report it with the kernel: {}({}) -> ({}) {}",
                                    function_.location(op.location).source.to_string(), info(op.kind).spelling,
                                    list(op.operands), list(op.results), fault));
  }

  const Function& function_;
  std::vector<bool> visible_;
};

}  // namespace

void verify(const Function& function) { Verifier(function).check_block(function.body()); }

}  // namespace tilec::ir
