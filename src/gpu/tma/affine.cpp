#include "gpu/tma/affine.h"

#include <algorithm>

#include "analysis/index_map.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;
using Step = LaunchValue::Step;
using Known = std::optional<LaunchValue>;

constexpr size_t kLongestProgram = 48;

Known both(Step step, const Known& left, const Known& right) {
  if (!left || !right || left->program.size() + right->program.size() > kLongestProgram) return std::nullopt;
  return combine(step, *left, *right);
}

bool passes_through(OpKind kind) { return kind == OpKind::Hint || kind == OpKind::ExtS || kind == OpKind::Bitcast; }

/// Whether `doubled` is twice `value`. They are polynomials in the arguments, so agreeing on a few arbitrary points
/// shows it.
bool is_twice(const LaunchValue& doubled, const LaunchValue& value, size_t argument_count) {
  std::vector<int64_t> arguments(argument_count);
  uint64_t state = 1;
  for (int trial = 0; trial < 3; ++trial) {
    for (int64_t& argument : arguments)
      argument = static_cast<int64_t>((state = state * 6364136223846793005 + 1442695040888963407) >> 40);
    if (static_cast<uint64_t>(doubled.evaluate(arguments.data())) !=
        2 * static_cast<uint64_t>(value.evaluate(arguments.data())))
      return false;
  }
  return true;
}

}  // namespace

LaunchValue launch_constant(int64_t value) { return {{{Step::Constant, value}}}; }

std::optional<int64_t> constant_of(const LaunchValue& value) {
  const bool is_constant = value.program.size() == 1 && value.program[0].step == Step::Constant;
  return is_constant ? std::optional(value.program[0].operand) : std::nullopt;
}

LaunchValue combine(Step step, LaunchValue left, const LaunchValue& right) {
  const int64_t neutral = step == Step::Mul || step == Step::Div ? 1 : 0;
  if (constant_of(right) == neutral) return left;
  if (constant_of(left) == neutral && (step == Step::Add || step == Step::Mul)) return right;
  if (step == Step::Mul && (constant_of(left) == 0 || constant_of(right) == 0)) return launch_constant(0);
  const bool folds = constant_of(left) && constant_of(right);
  left.program.insert(left.program.end(), right.program.begin(), right.program.end());
  left.program.push_back({step});
  return folds ? launch_constant(left.evaluate(nullptr)) : left;
}

Known AffineAnalysis::at_launch(ir::Value value, int depth) const {
  const ir::Type& type = function_.type(value);
  if (type.is_float() || type.bits() < 32 || depth == 0) return std::nullopt;
  if (const std::optional<int64_t> number = function_.constant_int(value)) return launch_constant(*number);
  const ir::Op* op = function_.definition(value);
  if (op == nullptr) {
    const ir::Values& parameters = function_.body().arguments;
    const auto found = std::ranges::find(parameters, value);
    return found == parameters.end() ? Known() : LaunchValue{{{Step::Parameter, found - parameters.begin()}}};
  }
  const auto operand = [&](size_t index) { return at_launch(op->operands[index], depth - 1); };
  if (passes_through(op->kind) || analysis::only_moves_elements(op->kind)) return operand(0);
  Known result;
  if (op->kind == OpKind::Trunc) result = operand(0);
  if (op->kind == OpKind::Add) result = both(Step::Add, operand(0), operand(1));
  if (op->kind == OpKind::Sub) result = both(Step::Sub, operand(0), operand(1));
  if (op->kind == OpKind::Mul) result = both(Step::Mul, operand(0), operand(1));
  if (op->kind == OpKind::DivS && function_.constant_int(op->operands[1]) > 0)
    result = both(Step::Div, operand(0), operand(1));
  if (op->kind == OpKind::AddPtr)
    result = both(Step::Add, operand(0), both(Step::Mul, operand(1), launch_constant(ir::byte_width(type.scalar))));
  if (result && type.bits() == 32) result->program.push_back({Step::Wrap32});
  return result;
}

Known AffineAnalysis::step(ir::Value tile, uint32_t bit, int depth) const {
  if (bit == 0) return launch_constant(0);
  if ((facts_[tile].known & bit) != 0) return launch_constant(facts_[tile].stride[std::countr_zero(bit)]);
  const ir::Op* op = function_.definition(tile);
  const ir::Type& type = function_.type(tile);
  if (op == nullptr || depth == 0 || type.is_float() || type.bits() < 32) return std::nullopt;
  const auto operand = [&](size_t index) { return step(op->operands[index], bit, depth - 1); };
  if (passes_through(op->kind)) return operand(0);
  if (analysis::only_moves_elements(op->kind))
    return step(op->operands[0], analysis::source_index_map(function_, *op)(bit), depth - 1);
  if (op->kind == OpKind::Add) return both(Step::Add, operand(0), operand(1));
  if (op->kind == OpKind::Sub) return both(Step::Sub, operand(0), operand(1));
  if (op->kind == OpKind::AddPtr)
    return both(Step::Add, operand(0), both(Step::Mul, operand(1), launch_constant(ir::byte_width(type.scalar))));
  for (size_t side = 0; op->kind == OpKind::Mul && side < 2; ++side) {
    if (const Known factor = at_launch(op->operands[side])) return both(Step::Mul, operand(1 - side), factor);
  }
  return std::nullopt;
}

Known AffineAnalysis::stride(ir::Value tile, int axis) const {
  Known first;
  Known previous;
  for (const uint32_t bit : analysis::bits_of(analysis::axis_mask(function_.type(tile).shape, axis))) {
    const Known next = step(tile, bit);
    if (!next || (previous && !is_twice(*next, *previous, function_.parameters().size()))) return std::nullopt;
    if (!first) first = next;
    previous = next;
  }
  return first;
}

}  // namespace tilec::gpu
