#include "gpu/tma/tensor_copy.h"

#include <algorithm>

#include "gpu/layout/global_access.h"
#include "gpu/tma/affine.h"
#include "ir/im2col.h"
#include "ir/view_access.h"
#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

constexpr int kLongestBoxSide = 256;
constexpr size_t kMostDimensions = 5;

/// Each step returns why it failed, or null.
class TensorCopyPlanner {
 public:
  TensorCopyPlanner(const ir::Function& function, const analysis::FactTable& facts, const Op& op,
                    const Options& options)
      : options_(options),
        function_(function),
        facts_(facts),
        affine_(function, facts),
        op_(op),
        tile_(function.type(transferred_tile(op))) {}

  std::variant<TensorCopy, std::string> plan() {
    const char* failure = "the tile is too small, or of booleans";
    if (!tile_.is_bool() && tile_.size() * tile_.bytes() >= 16)
      failure = ir::is_view_access(op_.kind) ? describe_view() : describe_pointers();
    if (failure == nullptr) failure = finish();
    if (failure != nullptr) return failure;
    return std::move(copy_);
  }

 private:
  void add_dimension(int axis, const std::optional<LaunchValue>& extent, const LaunchValue& byte_stride) {
    if (!copy_.dimensions.empty()) copy_.recipe.byte_strides.push_back(byte_stride);
    copy_.dimensions.push_back({axis, !extent});
    copy_.recipe.extents.push_back(extent.value_or(launch_constant(tile_.shape[axis])));
    copy_.floating |= !extent;
  }

  bool is_16_byte_multiple(Value count) const {
    return facts_[count].element_alignment() + log2_of(tile_.bytes()) >= 4;
  }

  /// Or else lies before the view altogether.
  bool is_cut_only_at_the_end(const ir::ViewAccess& view, int axis) const {
    const analysis::Facts& offset = facts_[view.offsets[axis]];
    return offset.range.is_non_negative() || offset.element_alignment() >= log2_of(tile_.shape[axis]);
  }

  const char* describe_view() {
    const ir::ViewAccess view(op_);
    if (function_.type(view.offsets[0]).is_tile()) {
      if (!options_.target.has_row_gather || op_.kind == OpKind::ViewAtomic)
        return "only sm_100 and sm_103 gather and scatter rows";
      if (!options_.has(Optimisation::RowGather)) return "gathering rows is turned off";
      const bool is_whole = facts_[view.offsets[1]].range.is_non_negative() && is_16_byte_multiple(view.extents[1]);
      if (op_.kind == OpKind::ViewStore && !is_whole) return "a scattered row may start before its view or end ragged";
      copy_.mode = TensorCopy::Mode::Rows;
    }
    if (op_.kind == OpKind::ViewAtomic && tile_.scalar == ir::Scalar::F64) return "the copy engine does not add fp64";
    int inner = view.rank() - 1;
    while (inner >= 0 && function_.constant_int(view.strides[inner]) != 1) --inner;
    if (inner < 0) return "no stride is known to be 1";
    const bool promised = op_.attributes.is_descriptor;
    const auto is_checked = [&](int axis) { return std::ranges::count(op_.attributes.dims, axis) != 0; };
    if (!promised && facts_[view.base].alignment < 4) return "the base is not known to be a multiple of 16 bytes";
    if (!is_16_byte_multiple(view.offsets[inner]))
      return "the innermost offset is not known to be a multiple of 16 bytes";

    std::vector<int> order = {inner};
    for (int axis = view.rank() - 1; axis >= 0; --axis) {
      if (axis != inner) order.push_back(axis);
    }
    for (const int axis : order) {
      const bool checked = is_checked(axis);
      const std::optional<LaunchValue> extent = checked ? affine_.at_launch(view.extents[axis]) : std::nullopt;
      const std::optional<LaunchValue> stride = affine_.at_launch(view.strides[axis]);
      const bool is_cut = checked && !extent;
      if (!stride || (is_cut && (!promised || axis == inner || !is_cut_only_at_the_end(view, axis))))
        return "an extent or stride is not known at launch";
      if (checked && function_.type(view.offsets[axis]).bits() > 32) return "an offset has 64 bits";
      if (axis != inner && !promised && !is_16_byte_multiple(view.strides[axis]))
        return "a stride is not known to be a multiple of 16 bytes";
      add_dimension(axis, extent, combine(LaunchValue::Step::Mul, *stride, launch_constant(tile_.bytes())));
      if (is_cut) copy_.dimensions.back().bounds.push_back({view.offsets[axis], view.extents[axis]});
    }
    const std::optional<LaunchValue> base = affine_.at_launch(view.base);
    copy_.floating |= !base;
    if (copy_.floating && copy_.mode == TensorCopy::Mode::Rows) return "the base is not known at launch";
    if (!copy_.floating) copy_.recipe.address = *base;
    copy_.recipe.fill_nan =
        op_.kind == OpKind::ViewLoad && op_.attributes.padding == ir::Padding::Nan && tile_.is_float();
    return copy_.recipe.fill_nan && ir::is_fp8(tile_.scalar) ? "the copy engine has no NaN for fp8" : nullptr;
  }

  const char* describe_im2col(const ir::Im2col& window) {
    TensorMapRecipe& recipe = copy_.recipe;
    if (!is_16_byte_multiple(window.channel)) return "the first channel is not known to be at a multiple of 16 bytes";
    const std::optional<LaunchValue> base = affine_.at_launch(window.base);
    for (size_t axis = window.extents.size(); axis-- > 0;) {
      const std::optional<LaunchValue> extent = affine_.at_launch(window.extents[axis]);
      const std::optional<LaunchValue> stride = affine_.at_launch(window.strides[axis]);
      if (!base || !extent || !stride) return "the input's base, extents or strides are not known at launch";
      if (!recipe.extents.empty())
        recipe.byte_strides.push_back(combine(LaunchValue::Step::Mul, *stride, launch_constant(tile_.bytes())));
      recipe.extents.push_back(*extent);
    }
    // Corners and offsets share 16 bits between the spatial axes.
    const int range = 1 << (16 / window.kernel.size());
    for (size_t axis = window.kernel.size(); axis-- > 0;) {
      const int reach = (window.kernel[axis] - 1) * window.dilation[axis];
      if (window.stride[axis] > 8 || window.padding[axis] >= range / 2 || reach >= range / 2)
        return "the stride, padding or kernel is too large";
      recipe.lower_corner.push_back(-window.padding[axis]);
      recipe.upper_corner.push_back(window.padding[axis] - reach);
      recipe.traversal_strides.push_back(window.stride[axis]);
    }
    recipe.address = *base;
    copy_.mode = TensorCopy::Mode::Im2col;
    copy_.dimensions = {{1}, {0}};
    return tile_.shape[0] > kLongestBoxSide ? "the window has more than 256 pixels" : nullptr;
  }

  const char* describe_pointers() {
    if (const Op* hint = ir::Im2col::of(function_, op_)) return describe_im2col(ir::Im2col(*hint));
    const Value pointers = op_.operands[0];
    const GlobalAccess access(function_, facts_, op_, options_.target);
    if (op_.kind == OpKind::Load && op_.operands.size() > 2) return "`other` is not zero";
    if (tile_.bytes() << access.vector_bits().size() < 16)
      return "rows are not known to be contiguous, aligned and masked in 16-byte pieces";
    const int inner = access.inner_axis();
    const std::optional<LaunchValue> unit = affine_.stride(pointers, inner);
    if (!unit || constant_of(*unit) != tile_.bytes()) return "rows are not known to be contiguous throughout";
    add_dimension(inner, std::nullopt, *unit);
    for (int axis = tile_.rank() - 1; axis >= 0; --axis) {
      if (axis == inner || tile_.shape[axis] == 1) continue;
      const std::optional<LaunchValue> stride = affine_.stride(pointers, axis);
      if (!stride || constant_of(*stride).value_or(1) <= 0)
        return "the rows are not a fixed distance apart that is known at launch";
      add_dimension(axis, std::nullopt, *stride);
    }
    const Value mask = GlobalAccess::mask_of(op_);
    const LinearMap identity{analysis::bits_of(static_cast<uint32_t>(tile_.size() - 1))};
    return !mask || add_mask(mask, identity, 0) ? nullptr : "the mask is not a set of upper bounds";
  }

  /// `source` maps the tile's index to that of `mask`, which may be a smaller tile that was broadcast.
  bool add_mask(Value mask, LinearMap source, int depth) {
    if ((mask_of(source.images) & ~facts_[mask].constant_bits()) == 0) {
      copy_.conditions.push_back(mask);
      return true;
    }
    const Op* op = function_.definition(mask);
    if (op == nullptr || depth > 12) return false;
    if (op->kind == OpKind::And)
      return add_mask(op->operands[0], source, depth + 1) && add_mask(op->operands[1], source, depth + 1);
    if (op->kind == OpKind::CmpI) return add_bound(*op, source);
    if (!analysis::only_moves_elements(op->kind)) return false;
    const LinearMap moved = analysis::source_index_map(function_, *op);
    for (uint32_t& bit : source.images) bit = moved(bit);
    return add_mask(op->operands[0], source, depth + 1);
  }

  bool add_bound(const Op& compare, const LinearMap& source) {
    const bool is_unsigned = compare.attributes.predicate == Predicate::LtU;
    const Predicate predicate = is_unsigned ? Predicate::Lt : compare.attributes.predicate;
    if (predicate < Predicate::Lt || predicate > Predicate::Ge) return false;
    const bool swapped = predicate == Predicate::Gt || predicate == Predicate::Ge;
    const TensorCopy::Bound bound{compare.operands[swapped ? 1 : 0], compare.operands[swapped ? 0 : 1],
                                  predicate == Predicate::Le || predicate == Predicate::Ge, is_unsigned};
    if (!function_.type(bound.index).is_integer() ||
        (mask_of(source.images) & ~facts_[bound.limit].constant_bits()) != 0)
      return false;
    const analysis::Facts& index = facts_[bound.index];
    if (!index.never_wraps(mask_of(source.images), is_unsigned)) return false;
    for (TensorCopy::Dimension& dimension : copy_.dimensions) {
      const uint32_t along = analysis::axis_mask(tile_.shape, dimension.axis);
      const auto rises_by_one = [&](uint32_t bit) {
        const uint32_t from = source(bit);
        const int64_t expected = (bit & along) != 0 ? bit >> std::countr_zero(along) : 0;
        return from == 0 ? expected == 0
                         : (index.known & from) != 0 && index.stride[std::countr_zero(from)] == expected;
      };
      if (!std::ranges::all_of(analysis::bits_of(static_cast<uint32_t>(tile_.size() - 1)), rises_by_one)) continue;
      dimension.bounds.push_back(bound);
      return true;
    }
    return false;
  }

  /// The pointer argument that the access derives from, or else any.
  std::optional<LaunchValue> nearby_argument() const {
    Value pointer = op_.operands[0];
    for (const Op* op = function_.definition(pointer);
         op != nullptr && !op->operands.empty() && function_.type(op->operands[0]).pointer;
         op = function_.definition(pointer)) {
      pointer = op->operands[0];
    }
    const ir::Values& arguments = function_.body().arguments;
    auto found = std::ranges::find(arguments, pointer);
    if (found == arguments.end())
      found = std::ranges::find_if(arguments, [&](Value value) { return function_.type(value).pointer; });
    return found == arguments.end() ? std::nullopt : affine_.at_launch(*found);
  }

  const char* finish() {
    TensorMapRecipe& recipe = copy_.recipe;
    copy_.form = PanelForm::of(tile_, copy_.dimensions[0].axis);
    if (copy_.form.row_bytes < 16) return "rows are shorter than 16 bytes";
    bool was_cut = false;
    for (const TensorCopy::Dimension& dimension : copy_.dimensions) {
      const int length = recipe.box.empty() ? copy_.form.row_bytes / tile_.bytes() : tile_.shape[dimension.axis];
      // Once an axis is cut, its pieces must lie one after another, so further axes go an element at a time.
      recipe.box.push_back(was_cut ? 1 : std::min(length, kLongestBoxSide));
      was_cut |= length > kLongestBoxSide;
    }
    if (copy_.mode == TensorCopy::Mode::Rows) {
      if (!copy_.form.swizzled) return "there are fewer than 8 rows, or they are shorter than 32 bytes";
      recipe.box[1] = 1;
    }
    if (copy_.floating) {
      const std::optional<LaunchValue> anchor = nearby_argument();
      if (!anchor) return "the kernel has no pointer argument to base a tensor map on";
      const LaunchValue piece = launch_constant(16);
      recipe.address = combine(LaunchValue::Step::Mul, combine(LaunchValue::Step::Div, *anchor, piece), piece);
      for (const int stride_bits : {TensorCopy::kLowStrideBits, TensorCopy::kHighStrideBits}) {
        recipe.extents.push_back(launch_constant(int64_t{1} << 30));
        recipe.byte_strides.push_back(launch_constant(int64_t{1} << stride_bits));
        recipe.box.push_back(1);
      }
    }
    recipe.element = tile_.scalar;
    recipe.swizzle_bytes = copy_.form.swizzled ? copy_.form.row_bytes : 0;
    const ir::AtomicKind atomic = op_.attributes.atomic;
    recipe.is_unsigned =
        op_.kind == OpKind::ViewAtomic && atomic != ir::AtomicKind::MinS && atomic != ir::AtomicKind::MaxS;
    return recipe.box.size() > kMostDimensions ? "a base that varies takes two of the five dimensions" : nullptr;
  }

  const Options& options_;
  const ir::Function& function_;
  const analysis::FactTable& facts_;
  AffineAnalysis affine_;
  const Op& op_;
  const ir::Type& tile_;
  TensorCopy copy_;
};

}  // namespace

bool must_stay_in_order(const ir::Function& function, const analysis::Uses& uses, const analysis::Aliasing& aliasing,
                        const Op& op) {
  const Op* loop = uses.parent(op);
  while (loop != nullptr && loop->kind == OpKind::If) loop = uses.parent(*loop);
  // Lowering makes whatever follows a store wait for it.
  if (op.kind == OpKind::ViewStore || op.kind == OpKind::ViewAtomic) loop = nullptr;
  if (loop != nullptr && aliasing.conflicts_within(op, loop->regions.back())) return true;
  if (op.is(ir::WritesGlobal))
    return aliasing.has_barrier(function.body()) || aliasing.synchronises_within(op, function.body());
  // And whatever tells other programs that a load is over waits for it.
  const Op* outermost = &op;
  while (uses.parent(*outermost) != nullptr) outermost = uses.parent(*outermost);
  return aliasing.synchronises_up_to(*outermost, function.body());
}

std::variant<TensorCopy, std::string> plan_tensor_copy(const ir::Function& function, const analysis::FactTable& facts,
                                                       const Op& op, const Options& options) {
  return TensorCopyPlanner(function, facts, op, options).plan();
}

}  // namespace tilec::gpu
