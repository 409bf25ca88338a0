// Dots on Hopper's asynchronous tensor cores. A dot only starts its instructions; whoever first needs the result waits.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "gpu/lower/ops.h"
#include "gpu/lower/shared_operand.h"
#include "gpu/lower/tensor_memory.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;
using thread::placeholders;

/// Brings A to its registers first, so that it has left shared memory before B enters it.
const Op& after_left_if_thrifty(Context& context, const Op& dot) {
  if (context.plan.options.is_thrifty)
    context.get(dot.operands[DotLayout::A], context.plan.dots.at(&dot).operand(DotLayout::A));
  return dot;
}

class WgmmaDot {
 public:
  WgmmaDot(Context& context, const Op& dot)
      : context_(context),
        b_(context.b),
        dot_(dot),
        layout_(context.plan.dots.at(&dot)),
        right_(context, after_left_if_thrifty(context, dot), DotLayout::B) {
    if (context.schedule.dots.at(&dot).takes_a_from_registers) {
      left_registers_ = context.get(dot.operands[DotLayout::A], layout_.operand(DotLayout::A));
    } else {
      left_.emplace(context, dot, DotLayout::A);
    }
    const uint32_t columns = layout_.accumulator().register_mask() & (widest() - 1) & (layout_.n() - 1);
    instruction_bits_ = analysis::bits_of(columns);
    instruction_bits_.insert(instruction_bits_.begin() + 1, 8 * layout_.n());
  }

  void lower() {
    if (const int chunk = context_.schedule.dots.at(&dot_).chunk) return lower_in_chunks(chunk);
    const Value initial = dot_.operands[2];
    const auto carried = context_.carried_accumulators.find(&dot_);
    const bool from_zero = context_.function.constant_bits(initial) == 0U;
    Tile sum = carried != context_.carried_accumulators.end() ? carried->second : fresh_accumulator();
    if (continues_in_place() &&
        (carried == context_.carried_accumulators.end() || context_.unawaited(initial).registers == sum.registers)) {
      sum = context_.unawaited(initial);
    } else if (!from_zero) {
      b_.assign_all(sum.registers, context_.get(initial, sum.layout).registers);
    }
    issue(sum, 0, layout_.k(), from_zero);
    if (context_.plan.options.is_thrifty) await_dot(context_, &dot_);
    context_.define(dot_.result(), std::move(sum), [&context = context_, dot = &dot_] { await_dot(context, dot); });
  }

 private:
  /// The assembler can spill a sum between instructions, but refuses one whose own part does not fit in registers.
  int widest() const {
    const int asked = context_.plan.options.max_registers;
    const int registers = std::min(asked > 0 ? asked : 255, 65536 / context_.plan.threads);
    int n = layout_.instruction().n;
    while (n > 8 && n / 2 + kRegistersBesideWgmma > registers) n /= 2;
    return n;
  }

  Tile fresh_accumulator() const {
    return {layout_.accumulator(), b_.variables(Width::B32, layout_.accumulator().register_count())};
  }

  /// Whether the accumulator comes from an instruction of the same shape and has no other use, so needs no wait.
  bool continues_in_place() const {
    const Value initial = dot_.operands[2];
    if (context_.plan.uses.only(initial) == nullptr ||
        context_.plan.uses.parent(initial) != context_.plan.uses.parent(dot_))
      return false;
    const Op* source = context_.function.defined_by(initial, OpKind::Dot);
    if (source == nullptr)
      return context_.carried_accumulators.contains(&dot_) && context_.function.definition(initial) == nullptr;
    return context_.schedule.dots.contains(source) && context_.schedule.dots.at(source).chunk == 0;
  }

  void lower_in_chunks(int chunk) {
    Tile total = context_.get(dot_.operands[2], layout_.accumulator());
    for (int k = 0; k < layout_.k(); k += chunk) {
      const Tile partial = fresh_accumulator();
      issue(partial, k, k + chunk, true);
      await_dot(context_, &dot_);
      for (size_t r = 0; r < total.registers.size(); ++r)
        total.registers[r] = b_.pure("add.rn.f32", Width::B32, {total.registers[r], partial.registers[r]});
    }
    context_.define(dot_.result(), std::move(total));
  }

  std::string opcode() const {
    const ir::Type& a = context_.type(dot_.operands[0]);
    const size_t count = size_t{1} << instruction_bits_.size();
    const size_t a_count = left_ ? 1 : 4;
    const TensorCore& instruction = layout_.instruction();
    std::string text = fmt::format("wgmma.mma_async.sync.aligned.m{}n{}k{}.{}.{}.{} {}, {}, ${}, ${}", instruction.m,
                                   2 * count, instruction.k, instruction.sum_type, multiplier_type(a.scalar),
                                   multiplier_type(context_.type(dot_.operands[1]).scalar), placeholders(0, count),
                                   placeholders(count, a_count), count + a_count, count + a_count + 1);
    if (a.is_float()) text += ", 1, 1";
    if (instruction.reads_transposed && left_) text += left_->is_transposed() ? ", 1" : ", 0";
    if (instruction.reads_transposed) text += right_.is_transposed() ? ", 1" : ", 0";
    return text;
  }

  Operands left_operands(uint32_t index, int k) const {
    if (left_) return {left_->descriptor(index, k)};
    Layout fragment = layout_.fragment(DotLayout::A);
    fragment.registers.images.resize(log2_of(128 / left_registers_.bits));
    Operands words = b_.pack(left_registers_.arranged(fragment, layout_.operand_map(DotLayout::A)(index) | k).registers,
                             left_registers_.bits);
    for (Operand& word : words) word = b_.in_register(word);
    return words;
  }

  void issue(const Tile& sum, int first_k, int last_k, bool from_zero) {
    // Everything that the instructions read is computed before the fence.
    std::vector<std::pair<Operands, Operands>> instructions;
    for (int k = first_k; k < last_k; k += layout_.k_step()) {
      for (int r = 0; r < sum.layout.register_count(); ++r) {
        const uint32_t index = sum.layout.registers(r);
        if ((index & mask_of(instruction_bits_)) != 0) continue;
        Operands operands = left_operands(index, k);
        operands.push_back(right_.descriptor(index, k));
        operands.push_back(b_.in_register(from_zero && k == first_k ? kFalse : kTrue));
        instructions.emplace_back(sum.arranged({{instruction_bits_}, sum.layout.threads}, index).registers,
                                  std::move(operands));
      }
    }
    Context::RunningDot running{&dot_};
    if (left_) left_->mark_read(running);
    right_.mark_read(running);
    if (context_.before_next_wgmma) std::exchange(context_.before_next_wgmma, {})();
    b_.effect("wgmma.fence.sync.aligned");
    const std::string text = opcode();
    for (const auto& [results, operands] : instructions) b_.effect(text, results, operands);
    b_.effect("wgmma.commit_group.sync.aligned");
    context_.running_dots.push_back(std::move(running));
  }

  Context& context_;
  thread::Builder& b_;
  const Op& dot_;
  const DotLayout& layout_;
  SharedOperand right_;
  std::optional<SharedOperand> left_;
  Tile left_registers_;
  IndexBits instruction_bits_;  ///< The accumulator's register bits within one instruction, in its order.
};

}  // namespace

void lower_wgmma(Context& context, const Op& dot) { WgmmaDot(context, dot).lower(); }

void await_oldest_dots(Context& context, size_t count) {
  std::deque<Context::RunningDot>& running = context.running_dots;
  if (context.target.has_wgmma)
    context.b.effect(fmt::format("wgmma.wait_group.sync.aligned {}", running.size() - count));
  for (; count > 0; --count, running.pop_front()) {
    if (context.target.has_tensor_memory) await_oldest_group(context);
    for (const thread::BufferId buffer : running.front().reads) {
      context.b.mark({.space = Access::Space::SharedAsync, .is_completion = true, .buffer = buffer});
    }
  }
}

void await_dot(Context& context, const Op* dot) {
  const std::deque<Context::RunningDot>& running = context.running_dots;
  const auto found = std::ranges::find(running.rbegin(), running.rend(), dot, &Context::RunningDot::dot);
  if (found != running.rend()) await_oldest_dots(context, running.rend() - found);
}

}  // namespace tilec::gpu
