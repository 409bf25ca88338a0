// Dots on Blackwell's tensor cores, which sum in tensor memory. They start and are awaited as wgmma is, so every
// schedule serves both. A sum comes to registers only when something other than the next dot needs it.

#include <fmt/core.h>

#include "gpu/lower/ops.h"
#include "gpu/lower/shared_operand.h"
#include "gpu/lower/tensor_memory.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Value;

class TensorMemoryDot {
 public:
  TensorMemoryDot(Context& context, const Op& dot)
      : context_(context),
        b_(context.b),
        dot_(dot),
        layout_(context.plan.dots.at(&dot)),
        place_(context.schedule.tensor_places.at(&dot)),
        n_(std::min(layout_.n(), layout_.instruction().n)),
        right_(context, dot, DotLayout::B) {}

  void lower() {
    if (!place_.a) left_.emplace(context_, dot_, DotLayout::A);
    // The last iteration's run may still be reading what is stored next.
    if (place_.a || layout_.is_scaled()) await_dot(context_, &dot_);
    if (place_.a)
      store_rows(context_, context_.get(dot_.operands[0], layout_.operand(DotLayout::A)), layout_.k(), *place_.a);
    if (layout_.is_scaled()) store_scales(context_, dot_);
    const Value initial = dot_.operands[2];
    const bool from_zero = context_.function.constant_bits(initial) == 0U;
    if (continues_in_place()) {
      context_.declare(initial);
    } else if (!from_zero) {
      place_accumulator(context_, dot_, context_.get(initial, layout_.accumulator()));
    }

    Context::RunningDot running{&dot_};
    if (left_) left_->mark_read(running);
    right_.mark_read(running);
    start_group(context_, dot_, [&] {
      for (int k = 0; k < layout_.k(); k += layout_.k_step()) {
        for (int m = 0; m < layout_.m(); m += kTensorRows) {
          for (int n = 0; n < layout_.n(); n += n_) issue(m, n, k, from_zero && k == 0 ? kFalse : kTrue);
        }
      }
    });
    context_.running_dots.push_back(std::move(running));
    const Tile sum{layout_.accumulator(), b_.variables(Width::B32, layout_.accumulator().register_count())};
    context_.define(dot_.result(), sum,
                    [&context = context_, &dot = dot_, sum] { fetch_accumulator(context, dot, sum); });
  }

 private:
  /// Whether the accumulator is still only in this dot's columns, where a dot of the same kind left it.
  bool continues_in_place() const {
    const Value initial = dot_.operands[2];
    const Op* block = context_.plan.uses.parent(dot_);
    if (!context_.is_unawaited(initial) || context_.plan.uses.only(initial) == nullptr ||
        context_.plan.uses.parent(initial) != block)
      return false;
    const Op* source = context_.function.definition(initial);
    if (source == nullptr) {
      for (const auto& [dot, carried, ending] : context_.schedule.loops.at(block).running) {
        if (block->regions[0].arguments[carried + 1] == initial) source = dot;
      }
    }
    const auto found = context_.schedule.tensor_places.find(source);
    return found != context_.schedule.tensor_places.end() && found->second.sum == place_.sum;
  }

  Scalar scalar(size_t operand) const { return context_.type(dot_.operands[operand]).scalar; }

  std::string kind() const {
    const int scales = layout_.scales_per_step();
    if (layout_.is_scaled())
      return fmt::format("{}.block_scale.scale_vec::{}X",
                         scales == 1   ? "mxf8f6f4"
                         : scales == 2 ? "mxf4"
                                       : "mxf4nvf4",
                         scales);
    if (ir::is_fp8(scalar(0))) return "f8f6f4";
    return scalar(0) == Scalar::I8 ? "i8" : scalar(0) == Scalar::F32 ? "tf32" : "f16";
  }

  /// `first_scale` is a byte of a word of scales.
  uint32_t instruction_descriptor(int first_scale) const {
    const auto code = [](Scalar type) -> uint32_t {
      return type == Scalar::F32 ? 2 : type == Scalar::F16 || type == Scalar::F8E4M3 ? 0 : 1;
    };
    const uint32_t transposed = (left_ && left_->is_transposed() ? 1 : 0) | (right_.is_transposed() ? 2 : 0);
    const uint32_t common =
        code(scalar(0)) << 7 | code(scalar(1)) << 10 | transposed << 15 | (n_ / 8) << 17 | (kTensorRows / 16) << 24;
    if (!layout_.is_scaled()) return common | (scalar(0) == Scalar::I8 ? 2 : 1) << 4;
    return common | first_scale << 4 | (scalar(DotLayout::kScales) == Scalar::I8 ? 1 : 0) << 23 | first_scale << 29;
  }

  void issue(int m, int n, int k, Operand accumulates) {
    const auto at = [&](int column) { return b_.address(column_address(context_, column)); };
    const uint32_t index = m * layout_.n() + n;
    const int scale = k / layout_.k_step() * layout_.scales_per_step();
    Operands operands = {at(place_.sum + m / kTensorRows * layout_.n() + n),
                         left_ ? left_->descriptor(index, k) : at(*place_.a + (m / kTensorRows * layout_.k() + k) / 2),
                         right_.descriptor(index, k), b_.in_register(i32(instruction_descriptor(scale % 4)))};
    if (layout_.is_scaled()) {
      operands.push_back(at(place_.scales[DotLayout::A] + (scale / 4 * layout_.m() + m) / 32));
      operands.push_back(at(place_.scales[DotLayout::B] + (scale / 4 * layout_.n() + n) / 32));
    }
    operands.push_back(b_.in_register(accumulates));
    b_.effect("tcgen05.mma.cta_group::1.kind::" + kind(), operands);
  }

  Context& context_;
  thread::Builder& b_;
  const Op& dot_;
  const DotLayout& layout_;
  const TensorPlace& place_;
  int n_;  ///< Of one instruction.
  SharedOperand right_;
  std::optional<SharedOperand> left_;
};

}  // namespace

void lower_tcgen05(Context& context, const Op& dot) { TensorMemoryDot(context, dot).lower(); }

void place_accumulator(Context& context, const Op& dot, const Tile& sum) {
  const auto place = context.schedule.tensor_places.find(&dot);
  if (place == context.schedule.tensor_places.end()) return;
  await_dot(context, &dot);
  store_rows(context, sum, context.plan.dots.at(&dot).n(), place->second.sum);
}

void fetch_accumulator(Context& context, const Op& dot, const Tile& variables) {
  await_dot(context, &dot);
  if (const auto place = context.schedule.tensor_places.find(&dot); place != context.schedule.tensor_places.end())
    load_rows(context, variables, context.plan.dots.at(&dot).n(), place->second.sum);
}

}  // namespace tilec::gpu
