#include "gpu/lower/tensor_transfer.h"

#include <fmt/core.h>

#include "gpu/lower/mbarriers.h"
#include "ir/im2col.h"
#include "ir/view_access.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using Mode = TensorCopy::Mode;

Operand map_address(Context& context, int map) {
  return context.b.pure("cvta.param.u64", Width::B64,
                        {context.b.pure("mov.b64 $0, " + tensor_map_name(map), Width::B64, {})});
}

/// How many elements at the end of a folded axis the mask leaves out.
Operand masked_off(Context& context, const TensorCopy::Dimension& dimension, int length, bool is_view) {
  thread::Builder& b = context.b;
  Operand cut = i32(0);
  for (const TensorCopy::Bound& bound : dimension.bounds) {
    Operand index = context.scalar(bound.index);
    Operand limit = context.scalar(bound.limit);
    if (is_view) {
      index = b.to_64_bits(index);
      limit = b.select(b.compare(Predicate::Lt, index, i64(0)), index, limit);
    }
    // Once the first element is inside, the distance to the limit is positive, and exact if read as unsigned.
    const Operand distance = b.sub(limit, index).plus(bound.inclusive ? 1 : 0);
    const Operand capped = b.pure(index.width == Width::B64 ? "min.u64" : "min.u32", index.width,
                                  {distance, constant(index.width, length)});
    const Predicate below = bound.is_unsigned ? Predicate::LtU : Predicate::Lt;
    const Operand any_inside = b.compare(bound.inclusive ? Predicate::Le : below, index, limit);
    const Operand outside =
        b.sub(i32(length), b.select(any_inside, index.width == Width::B64 ? b.low_word(capped) : capped, i32(0)));
    cut = cut.is(0) ? outside : b.pure("max.u32", Width::B32, {cut, outside});
  }
  return cut;
}

/// The device's own copy of a value that the launcher also computes.
Operand evaluate(Context& context, const LaunchValue& value) {
  using Step = LaunchValue::Step;
  thread::Builder& b = context.b;
  Operands stack;
  for (const auto [step, operand] : value.program) {
    if (step == Step::Constant || step == Step::Parameter) {
      stack.push_back(step == Step::Constant
                          ? i64(operand)
                          : b.to_64_bits(context.scalar(context.function.body().arguments[operand])));
    } else if (step == Step::Wrap32) {
      stack.back() = b.widen(b.low_word(stack.back()), true);
    } else {
      const Operand right = stack.back();
      stack.pop_back();
      if (step == Step::Add) stack.back() = b.add(stack.back(), right);
      if (step == Step::Sub) stack.back() = b.sub(stack.back(), right);
      if (step == Step::Mul) stack.back() = b.mul(stack.back(), right);
      if (step == Step::Div) stack.back() = b.divide(stack.back(), right, true);
    }
  }
  return stack[0];
}

/// The quotient, rounded down, and the remainder.
std::pair<Operand, Operand> floor_divide(thread::Builder& b, Operand dividend, Operand divisor) {
  const Operand rest = b.remainder(dividend, divisor, true);
  const Operand borrows = b.compare(Predicate::Lt, rest, i32(0));
  const Operand quotient = b.divide(dividend, divisor, true);
  return {b.select(borrows, quotient.plus(-1), quotient), b.select(borrows, b.add(rest, divisor), rest)};
}

}  // namespace

TensorTransfer::TensorTransfer(Context& context, const Op& op)
    : context_(context),
      b_(context.b),
      op_(op),
      copy_(*context.plan.copy_of(op)),
      tensor_(*copy_.tensor),
      type_(context.type(transferred_tile(op))) {
  switch (tensor_.mode) {
    case Mode::Tiled: locate_tile(); break;
    case Mode::Rows: locate_rows(); break;
    case Mode::Im2col: locate_window(); break;
  }
}

void TensorTransfer::locate_tile() {
  Operand address = tensor_.floating ? context_.scalar(op_.operands[0]) : Operand{};
  for (size_t i = 0; i < tensor_.dimensions.size(); ++i) {
    const TensorCopy::Dimension& dimension = tensor_.dimensions[i];
    const Operand offset =
        ir::is_view_access(op_.kind) ? context_.scalar(ir::ViewAccess(op_).offsets[dimension.axis]) : i32(0);
    coordinates_.push_back(
        dimension.folded ? masked_off(context_, dimension, type_.shape[dimension.axis], ir::is_view_access(op_.kind))
                         : offset);
    if (!dimension.folded) continue;
    const Operand stride = i == 0 ? i64(type_.bytes()) : evaluate(context_, tensor_.recipe.byte_strides[i - 1]);
    address = b_.add(address, b_.mul(b_.sub(b_.to_64_bits(offset), b_.widen(coordinates_.back(), false)), stride));
  }
  // A coordinate past the end leaves the whole tile out.
  for (const ir::Value condition : tensor_.conditions) {
    coordinates_[0] =
        b_.select(context_.scalar(condition), coordinates_[0], i32(type_.shape[tensor_.dimensions[0].axis]));
  }
  if (!tensor_.floating) return;
  const Operand distance = b_.sub(address, evaluate(context_, tensor_.recipe.address));
  coordinates_.push_back(b_.bit_and(b_.low_word(b_.shift_right(distance, TensorCopy::kLowStrideBits)), (1 << 30) - 1));
  coordinates_.push_back(b_.low_word(b_.shift_right(distance, TensorCopy::kHighStrideBits)));
}

/// The engine starts from the input position of the first pixel's first tap, and walks the output from there.
void TensorTransfer::locate_window() {
  const ir::Im2col window(*ir::Im2col::of(context_.function, op_));
  coordinates_ = {context_.scalar(window.channel)};
  Operand pixel = context_.scalar(window.pixel);
  for (size_t axis = window.kernel.size(); axis-- > 0;) {
    const Operand last_start =
        b_.low_word(context_.scalar(window.extents[axis + 1]))
            .plus(2 * window.padding[axis] - (window.kernel[axis] - 1) * window.dilation[axis] - 1);
    const auto [outer, position] =
        floor_divide(b_, pixel, b_.divide(last_start, i32(window.stride[axis]), true).plus(1));
    pixel = outer;
    coordinates_.push_back(b_.mul(position, window.stride[axis]).plus(-window.padding[axis]));
    filter_offsets_.push_back(b_.narrow(b_.mul(context_.scalar(window.taps[axis]), window.dilation[axis]), 16));
  }
  coordinates_.push_back(pixel);
}

void TensorTransfer::locate_rows() {
  const ir::ViewAccess view(op_);
  Layout layout = Layout::blocked(analysis::bits_of(type_.shape[0] - 1), 2, kLaneBits);
  layout.threads.images.resize(context_.plan.thread_bits);
  rows_ = context_.get(view.offsets[0], layout);
  // A negative row becomes one past any end, because a store must not start below zero.
  for (Operand& row : rows_.registers) row = b_.pure("min.u32", Width::B32, {row, i32(0x7FFFFFFF)});
  coordinates_ = {context_.scalar(view.offsets[1]), {}, {}, {}, {}};
}

std::string TensorTransfer::tensor_operand() const {
  return fmt::format("[$1, {}]", thread::placeholders(2, coordinates_.size(), true));
}

void TensorTransfer::for_each_box(const std::string& opcode, Operand shared, const Operands& extra) const {
  uint32_t between_boxes = 0;
  for (size_t i = 0; i < tensor_.dimensions.size(); ++i) {
    const uint32_t along = analysis::axis_mask(type_.shape, tensor_.dimensions[i].axis);
    between_boxes |= along & (along * tensor_.recipe.box[i]);
  }
  Operand guard = kTrue;
  // A box starts where it would with no swizzle, which the engine applies by address.
  const LinearMap offsets = PanelForm{tensor_.form.inner_axis, tensor_.form.row_bytes}.layout(type_).offsets;
  const int columns = type_.shape.back();
  if (tensor_.mode == Mode::Rows) {
    between_boxes &= ~((rows_.layout.lane_mask() | 3) * columns);
    shared = b_.add(shared, b_.mul(context_.thread_offset(rows_.layout.threads), tensor_.form.row_bytes));
    guard = context_.is_first_of(rows_.layout.replica_bits());
  }
  const LinearMap box_index{analysis::bits_of(between_boxes)};
  for (uint32_t box = 0; box < 1U << box_index.images.size(); ++box) {
    const uint32_t index = box_index(box);
    Operands operands = coordinates_;
    for (size_t i = 0; i < tensor_.dimensions.size(); ++i) {
      const uint32_t along = analysis::axis_mask(type_.shape, tensor_.dimensions[i].axis);
      if (along != 0) operands[i] = operands[i].plus((index & along) >> std::countr_zero(along));
    }
    for (uint32_t row = 0; tensor_.mode == Mode::Rows && row < 4; ++row)
      operands[1 + row] = rows_.at(index / columns | row);
    operands.insert(operands.begin(), {b_.address(shared.plus(offsets(index))), map_address(context_, copy_.map)});
    operands.insert(operands.end(), extra.begin(), extra.end());
    b_.effect(opcode, {}, operands, guard);
  }
}

void TensorTransfer::start_load(Operand destination, Operand barrier) const {
  constexpr const char* kModes[] = {"", ".tile::gather4", ".im2col"};
  const size_t after = 2 + coordinates_.size();
  // Where there are no clusters, the older form becomes a call into the driver.
  const char* space = context_.target.has_clusters ? "cluster" : "cta";
  std::string opcode = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::{}.global{}.mbarrier::complete_tx::bytes $0, {}, ${}",
      tensor_.recipe.extents.size(), space, kModes[static_cast<int>(tensor_.mode)], tensor_operand(), after);
  if (!filter_offsets_.empty()) opcode += ", " + thread::placeholders(after + 1, filter_offsets_.size(), true);
  Operands extra = filter_offsets_;
  extra.insert(extra.begin(), barrier);
  for_each_box(opcode, destination, extra);
}

void TensorTransfer::start_store(Operand source) const {
  constexpr const char* kReductions[] = {".add", ".add", ".min", ".min", ".max", ".max",
                                         ".and", ".or",  ".xor", "",     ".min", ".max"};
  const bool reduces = op_.kind == OpKind::ViewAtomic;
  const char* mode = tensor_.mode == Mode::Rows ? ".tile::scatter4" : "";
  for_each_box(fmt::format("cp{}.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group {}, $0",
                           reduces ? ".reduce" : "", tensor_.recipe.extents.size(),
                           reduces ? kReductions[static_cast<int>(op_.attributes.atomic)] : mode, tensor_operand()),
               source, {});
}

void prefetch_tensor_maps(Context& context) {
  if (context.plan.tensor_maps.empty()) return;
  in_copy_thread(context, [&] {
    for (int map = 0; map < std::ssize(context.plan.tensor_maps); ++map)
      context.b.effect("prefetch.tensormap", {context.b.address(map_address(context, map))});
  });
}

}  // namespace tilec::gpu
